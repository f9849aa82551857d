"""The contract suite, behind each real server."""

import pytest

from ..test_contract import *  # noqa: F403

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:(Ollama|llama-server) ")]


@pytest.fixture
def mode(runtime):
    """To save time each server runs one mode, as the modes differ only in the loop above it."""
    return "two-pass" if runtime == "llama-server" else "single-pass"
