"""`resdec_vllm.generate`."""

from collections import ChainMap
from contextlib import ExitStack
from copy import deepcopy
from functools import lru_cache
from typing import Any

from transformers import AutoTokenizer, LogitsProcessorList, PrefixConstrainedLogitsProcessor

from resdec_vllm.generation.images import ImageStates, has_one_picture, image_mask
from resdec_vllm.generation.models import language_model_of
from resdec_vllm.runtime.generate_call import Call, require_left_padding
from resdec_vllm.runtime.scope import Scope
from resdec_vllm.serving.decoding import Decoding, parse_field

# Each of these reorders rows or runs extra passes, unless it has one of the values given here.
_REFUSED: dict[str, tuple[object, ...]] = {
    "num_beams": (1,),
    "guidance_scale": (1,),
    "penalty_alpha": (0,),
    "token_healing": (False,),
    "use_mtp": (False,),
    "assistant_model": (),
    "assistant_early_exit": (),
    "prompt_lookup_num_tokens": (),
    "dola_layers": (),
    "constraints": (),
    "force_words_ids": (),
    "custom_generate": (),
}


def generate(model: Any, decoding: Decoding | None = "resdec", **kwargs: Any) -> Any:
    """`model.generate(**kwargs)`, with a `decoding` value as the server takes it.

    A method runs after penalties and your own processors, and before temperature, top-k and top-p.
    Pad batches on the left. A bad value, or a search that it cannot follow, is a `ValueError`.
    It uses `tokenizer` if you pass one, and otherwise loads the model's.
    """
    method = parse_field(decoding)
    if method is None:
        return model.generate(**kwargs)
    _refuse_other_searches(model, kwargs)

    # A compiled step would leave out the hooks, or keep them after this call.
    if (config := kwargs.get("generation_config")) is None or "disable_compile" in kwargs:
        kwargs["disable_compile"] = True
    else:
        kwargs["generation_config"] = deepcopy(config)
        kwargs["generation_config"].disable_compile = True

    caches = (kwargs.get(name) for name in ("cache", "past_key_values"))
    cached = sum(int(cache.get_seq_length()) for cache in caches if cache is not None)
    mask, processors = kwargs.get("attention_mask"), [*(kwargs.pop("logits_processor", None) or ())]
    tokenizer = kwargs.get("tokenizer") or _tokenizer_of(model.name_or_path)
    may_mask = bool(kwargs.get("prefix_allowed_tokens_fn")) or any(map(_may_be_grammar, processors))
    with ExitStack() as hooks:
        images = image_mask(model, kwargs, cached) if method.reads_image else None
        states = eligible = None
        if images is not None:
            states = ImageStates(model, images, cached)
            if mask is not None:
                require_left_padding(mask)
            if tokenizer is None:
                raise ValueError("The model's tokenizer cannot be loaded: pass `tokenizer`.")
            eligible = has_one_picture(model, kwargs, images, tokenizer)
            hooks.enter_context(states.watching())
        if states or not method.reads_image:
            scope = Scope(method, tokenizer, eligible, may_mask)
            call = Call(language_model_of(model), hooks, scope, mask, cached, states)
            processors.append(scope.around(method.logits_processor(call)))
        return model.generate(logits_processor=LogitsProcessorList(processors), **kwargs)


def _may_be_grammar(processor: Any) -> bool:
    is_built_in = type(processor).__module__.startswith("transformers.")
    return not is_built_in or isinstance(processor, PrefixConstrainedLogitsProcessor)


@lru_cache(maxsize=4)
def _tokenizer_of(name: str) -> Any | None:
    try:
        return AutoTokenizer.from_pretrained(name)
    except (OSError, ValueError):
        return None


def _refuse_other_searches(model: Any, kwargs: dict[str, Any]) -> None:
    configs = kwargs.get("generation_config"), language_model_of(model).generation_config
    defaults = (
        {name: value for name, value in vars(config).items() if value is not None}
        for config in configs
        if config is not None
    )
    options = ChainMap(kwargs, *defaults)
    for name, harmless in _REFUSED.items():
        if options.get(name) not in (None, *harmless):
            raise ValueError(
                f"`decoding` works with greedy search and sampling, not with `{name}`."
            )
    if options.get("cache_implementation") == "paged":
        raise ValueError('`decoding` does not work with `cache_implementation="paged"`.')
