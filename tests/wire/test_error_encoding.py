import pytest

from maxrm.model.errors import (
    InvalidInput,
    MaxrmError,
    NewerFormat,
    NotAllowed,
    NotFound,
    Unavailable,
)
from maxrm.wire.error_encoding import decode_error, encode_error
from maxrm.wire.messages.owner import Refusal
from maxrm.wire.transport.codec import Malformed, encode


def test_an_error_keeps_its_class_message_and_field():
    error = decode_error(*encode_error(InvalidInput("too many", "cpus")))
    assert (type(error), str(error), error.field) == (InvalidInput, "too many", "cpus")


def test_an_internal_class_is_sent_as_the_public_one_that_it_extends():
    assert encode_error(Malformed("cut")) == ("InvalidInput", encode(("cut", None)))


def test_an_agent_writes_the_message_alone_as_the_first_release_did():
    sent = encode_error(NotFound("no such pool"), with_field=False)
    assert sent == ("NotFound", encode("no such pool"))
    error = decode_error(*sent)
    assert (type(error), str(error)) == (NotFound, "no such pool")


@pytest.mark.parametrize("name", ["FromALaterRelease", "__doc__"])
def test_an_unknown_name_gives_a_plain_error(name):
    error = decode_error(name, encode(("why", None)))
    assert (type(error), str(error)) == (MaxrmError, "why")


@pytest.mark.parametrize(
    ("sent", "word", "received"),
    [
        (NotAllowed, "not_allowed", NotAllowed),
        (Malformed, "invalid", InvalidInput),
        (NewerFormat, "newer", NewerFormat),
        (NotFound, "unavailable", Unavailable),
    ],
)
def test_the_monitor_slave_refuses_in_the_words_of_the_first_release(sent, word, received):
    refusal = Refusal.of(sent("why"))
    assert refusal == Refusal(word, "why")
    assert type(refusal.error()) is received
