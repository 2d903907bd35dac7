"""Settings for `verify` that this server could not honour stop its start."""

from typing import Any

from resdec_vllm.engine.verify.prompts import why_no_probes
from resdec_vllm.serving.settings import SettingsError, current_settings


def require_settings_to_apply(config: Any) -> None:
    settings, model = current_settings(), config.model_config
    for name in "default_verify", "verify_sample":
        if getattr(settings, name) and (why := why_no_probes(config)):
            raise SettingsError(name, f"verify is not available: {why}")
    # An adapter may be loaded later, under any name.
    scale, names = settings.calibration, (model.model, model.served_model_name)
    if scale and not config.lora_config and not any(map(scale.is_of, names)):
        raise SettingsError("calibration", f"is of the model {scale.model}, not of {names[1]}")
