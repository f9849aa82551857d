"""Keeping web pages out, unless their origin is allowed."""

import json

import pytest

from constrained import OptionError
from constrained.server.app import create_app

from .payloads import validated
from .support import BODIES, CHAT, serving

PAGE = "https://page.example"


def send(http, path=CHAT, **headers):
    return http.post(path, content=json.dumps(BODIES[path]), headers=headers)


def preflight(http, origin):
    asked = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}
    return http.options(CHAT, headers={"origin": origin, **asked})


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize(
    "foreign", [{"origin": PAGE}, {"origin": "null"}, {"host": "page.example"}]
)
def test_a_web_page_is_refused(http, path, foreign):
    response = send(http, path, **foreign, **{"content-type": "text/plain"})
    assert response.status_code == 403
    assert "--allow-origin" in validated(response)["error"]["message"]


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:80", "10.0.0.2", "host.docker.internal"])
def test_curl_is_served_with_its_default_content_type(http, host):
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert send(http, host=host, **form).status_code == 200


def test_an_allowed_origin_gets_cors(http, runtime):
    assert "access-control-allow-origin" not in preflight(http, PAGE).headers
    with serving(runtime.model, origins=["https://Page.example:443/"]) as http:
        allowed = [preflight(http, PAGE), send(http, origin=PAGE, host="page.example")]
        assert [response.status_code for response in allowed] == [200, 200]
        assert allowed[0].headers["access-control-allow-headers"] == "x-api-key"
        for response in (*allowed, http.post(CHAT, content="{", headers={"origin": PAGE})):
            assert response.headers["access-control-allow-origin"] == PAGE
        other = "https://other.example"
        assert not preflight(http, other).is_success
        assert send(http, origin=other).status_code == 403


def test_the_key_lets_a_proxy_through(runtime):
    with serving(runtime.model, "secret") as http:
        assert send(http, host="llm.example", authorization="Bearer secret").status_code == 200
        assert send(http, host="llm.example").status_code == 401
        assert http.get("/health", headers={"host": "llm.example"}).status_code == 200


@pytest.mark.parametrize("origin", ["localhost:3000", "https://page.example/app", "http://["])
def test_what_is_no_origin_is_refused(runtime, origin):
    with pytest.raises(OptionError, match="an origin is written as"):
        create_app(runtime.model, "m", origins=[origin])
