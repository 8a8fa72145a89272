import signal

from maxrm.model.options.flag_values import format_signal, parse_signal
from maxrm.model.platforms import LINUX_SIGNALS


def test_the_table_of_signals_is_that_of_linux():
    own = {name.removeprefix("SIG"): each for name, each in signal.Signals.__members__.items()}
    assert own == LINUX_SIGNALS
    for each in signal.Signals:
        assert (parse_signal(each.name), f"SIG{format_signal(each)}") == (each, each.name)
