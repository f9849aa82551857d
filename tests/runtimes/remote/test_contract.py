"""The contract suite, behind each real server."""

import pytest

from ..test_contract import *  # noqa: F403

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:(Ollama|llama-server) ")]
