import socket
import threading

import pytest
import uvicorn

import constrained
from constrained.server.app import create_app
from tests.runtimes.ggufs import ONE_THREAD, variant
from tests.runtimes.templates import OPENED, RENAMES


@pytest.fixture(scope="package")
def url():
    """A real server with the key "secret", on a random model whose prompt opens a thought."""
    path = variant(tiny=True, rename=RENAMES, template=OPENED)
    listener = socket.create_server(("127.0.0.1", 0))
    with constrained.load(path, context=2048, **ONE_THREAD) as model:
        server = uvicorn.Server(uvicorn.Config(create_app(model, "m", "secret"), log_level="error"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        server.should_exit = True
        thread.join()
