"""One question, as each route that generates text takes it, and how to read each one's answer."""

from tests.support.tiny import CHAT, COMPLETIONS, NAME, expected_text

MESSAGES = [{"role": "user", "content": "Tell me about the sea."}]
PROMPT = "user:Tell me about the sea.;assistant:"
TOKENS = 6
TOKEN_ROUTE = "/inference/v1/generate"
_CHAT = {"messages": MESSAGES, "max_tokens": TOKENS}


def _chat_text(reply):
    return reply["choices"][0]["message"]["content"]


ROUTES = {
    CHAT: (_CHAT, _chat_text),
    f"{CHAT}/batch": (_CHAT | {"messages": [MESSAGES]}, _chat_text),
    COMPLETIONS: ({"prompt": PROMPT, "max_tokens": TOKENS}, lambda r: r["choices"][0]["text"]),
    "/v1/responses": (
        {"input": MESSAGES, "max_output_tokens": TOKENS},
        lambda reply: reply["output"][0]["content"][0]["text"],
    ),
    "/v1/messages": (_CHAT, lambda reply: reply["content"][0]["text"]),
    "/invocations": (_CHAT, _chat_text),
}
# Fields that vLLM would ignore, and what the error says to write.
NEAR_MISSES = [
    ({"extra_body": {"decoding": "resdec"}}, '"decoding": ... at the top level'),
    ({"extra_body": {"verify": "drop"}}, "at the top level of a chat request"),
    ({"verification": {"action": "flag"}}, "at the top level of a chat request"),
    ({"vllm_xargs": {"verify": "flag"}}, "at the top level of a chat request"),
    ({"Decoding": "resdec"}, '"decoding": ... at the top level'),
    ({"decoding": "resdec", "alpha": 1}, '{"method": ..., "alpha": ...}'),
    ({"vllm_xargs": {"decoding": "grounded", "grounded_alpha": 1}}, '"resdec_alpha"'),
    ({"vllm_xargs": {"decoding": "resdec", "alpha": 1}}, '"resdec_alpha"'),
    ({"decoding": "resdec", "vllm_xargs": {"window": 2}}, '"resdec_window"'),
]


def request_for(route, decoding=None, **fields):
    choice = {} if decoding is None else {"decoding": decoding}
    return {"model": NAME, "temperature": 0} | ROUTES[route][0] | choice | fields


def expected(model, decoding):
    return expected_text(model, PROMPT, TOKENS, decoding)


def text_from(server, route, decoding=None, **fields):
    return ROUTES[route][1](server.ask(route, request_for(route, decoding, **fields)))
