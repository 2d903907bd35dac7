"""vLLM's real form type through our handler hook. No audio model is run."""

import io
import json

import pytest
from fastapi import UploadFile
from vllm.entrypoints.speech_to_text.transcription.protocol import TranscriptionRequest
from vllm.exceptions import VLLMValidationError

from resdec_vllm.core.params import Params
from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.frontend import _check_model


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"decoding": "resdec"}, Params()),
        ({"vllm_xargs": json.dumps({"decoding": "resdec", "resdec_window": 3})}, Params(window=3)),
    ],
)
def test_the_choice_reaches_the_sampling_parameters(fields, expected):
    request = TranscriptionRequest(file=UploadFile(io.BytesIO()), **fields)
    _check_model(lambda *_: None, None, request)
    assert parse_flat(request.to_sampling_params(8).extra_args) == expected


@pytest.mark.parametrize(
    "fields", [{"decoding[alpha]": "0.3"}, {"extra_body": json.dumps({"decoding": "resdec"})}]
)
def test_a_near_miss_is_refused(fields):
    request = TranscriptionRequest(file=UploadFile(io.BytesIO()), **fields)
    with pytest.raises(VLLMValidationError, match="would be ignored"):
        _check_model(lambda *_: None, None, request)
