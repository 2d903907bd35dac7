"""vLLM's real form type through our patch of the handlers. No audio model is run."""

import io
import json

import pytest
from fastapi import UploadFile
from vllm.entrypoints.speech_to_text.transcription.protocol import TranscriptionRequest
from vllm.exceptions import VLLMValidationError

from resdec_vllm.engine.frontend import check_model
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.serving.decoding import parse_flat


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, None),
        ({"decoding": "resdec"}, ResDec()),
        ({"vllm_xargs": json.dumps({"decoding": "resdec", "resdec_window": 3})}, ResDec(window=3)),
    ],
)
def test_the_choice_reaches_the_sampling_parameters(fields, expected):
    request = TranscriptionRequest(file=UploadFile(io.BytesIO()), **fields)
    check_model(lambda *_: None, None, request)
    assert parse_flat(request.to_sampling_params(8).extra_args) == expected


@pytest.mark.parametrize(
    "fields", [{"decoding[alpha]": "0.3"}, {"extra_body": json.dumps({"decoding": "resdec"})}]
)
def test_a_near_miss_is_refused(fields):
    request = TranscriptionRequest(file=UploadFile(io.BytesIO()), **fields)
    with pytest.raises(VLLMValidationError, match="would be ignored"):
        check_model(lambda *_: None, None, request)
