"""What a server makes of an environment."""

import os
from unittest.mock import patch

from resdec_vllm.serving.settings import Settings, current_settings


def changed_settings(environment):
    with patch.object(os, "environ", dict(environment)):
        settings = current_settings.__wrapped__()
    return {name: value for name, value in settings if value != Settings.model_fields[name].default}
