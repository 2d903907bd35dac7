import pytest

from resdec_vllm.core.params import Params
from resdec_vllm.settings import Settings, SettingsError, read_settings

DEFAULT, HISTORY, WIDTH = "RESDEC_DEFAULT_DECODING", "RESDEC_HISTORY", "RESDEC_HISTORY_WIDTH"
WINDOW, FUSION = "RESDEC_MAX_WINDOW", "RESDEC_FUSION"
GUARD, OPEN = "RESDEC_GUARD", "RESDEC_OPEN_ROUTES"


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, Settings(None, "hidden", 512, 16, "on")),
        ({DEFAULT: "", HISTORY: " ", WIDTH: ""}, Settings()),
        ({DEFAULT: "standard", HISTORY: "hidden"}, Settings()),
        ({GUARD: "on", OPEN: "/a, /b"}, Settings(guard="on", open_routes=("/a", "/b"))),
        ({DEFAULT: "resdec\r\n"}, Settings(Params())),
        ({DEFAULT: '"resdec"'}, Settings(Params())),
        ({DEFAULT: ' {"window": 4}'}, Settings(Params(window=4))),
        ({HISTORY: "logits", WIDTH: "8192"}, Settings(None, "logits", 8192)),
        (
            {WINDOW: "8", FUSION: "off", DEFAULT: "resdec"},
            Settings(Params(), "hidden", 512, 8, "off"),
        ),
    ],
)
def test_accepted(environment, expected):
    assert read_settings(environment) == expected


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({DEFAULT: "vcd"}, f'{DEFAULT} (--default-decoding): decoding must be "resdec",'),
        ({DEFAULT: "{alpha: 1}"}, f"{DEFAULT} (--default-decoding): is not valid JSON"),
        ({DEFAULT: '{"alpha": 2}'}, f"{DEFAULT} (--default-decoding): decoding.alpha must be"),
        ({HISTORY: "states"}, f'{HISTORY} (--history): must be "hidden" or "logits"'),
        ({HISTORY: "logits", WIDTH: "1"}, f"{WIDTH} (--history-width): must be an integer from 2"),
        ({HISTORY: "logits", WIDTH: "1e3"}, f"{WIDTH} (--history-width): must be an integer"),
        ({WIDTH: "64"}, f'{WIDTH} (--history-width): only the history "logits" has a width'),
        ({WINDOW: "7"}, f"{WINDOW} (--max-window): must be an integer from 8 to 16"),
        ({WINDOW: "8", DEFAULT: '{"window": 9}'}, f"{WINDOW} (--max-window): is below the default"),
        ({GUARD: "on", OPEN: "metrics"}, f"{OPEN} (--open-routes): must be routes such as"),
        ({OPEN: "/metrics"}, f"{OPEN} (--open-routes): has no effect unless {GUARD} is on"),
        ({GUARD: "on", "VLLM_PLUGINS": "resdec_cpu"}, f"{GUARD} (--guard): cannot be on unless"),
        ({FUSION: "0"}, f'{FUSION} (--fusion): must be "on" or "off"'),
    ],
)
def test_an_error_names_the_variable_and_its_flag(environment, message):
    with pytest.raises(SettingsError) as caught:
        read_settings(environment)
    assert str(caught.value).startswith(message)
