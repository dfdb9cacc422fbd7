import pytest

from tests.support.antigravity import Conversation


@pytest.fixture
def chat(world):
    return Conversation(world.gemini)
