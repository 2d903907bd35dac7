"""The scheduler's index, in copies of events that a real server does not repeat on demand."""

from types import SimpleNamespace

from resdec_vllm.engine.image_cache import Copies, ImageCache, ImagePrompt


class Scheduler:
    """Every prompt has one image, at positions 4 to 19, which a letter names."""

    def __init__(self, rows):
        self.cache, self.requests = ImageCache(rows), {}

    def arrive(self, name, image, computed):
        prompt = ImagePrompt(SimpleNamespace(offset=4, length=16))
        prompt.key = image
        request = SimpleNamespace(
            request_id=name, resdec_prompt=prompt, num_computed_tokens=computed
        )
        self.requests[name] = request
        return SimpleNamespace(
            req_id=name, num_computed_tokens=min(self.cache.longest_hit(request), 20)
        )

    def step(self, *arrivals):
        copies = Copies({}, {})
        self.cache.plan(copies, SimpleNamespace(scheduled_new_reqs=arrivals), self.requests)
        return copies


def test_half_an_image_is_never_kept_even_if_its_requests_name_is_used_again():
    scheduler = Scheduler(rows=2)
    assert scheduler.step(scheduler.arrive("a", "x", computed=19)) == ({}, {})
    scheduler.requests["a"] = SimpleNamespace(resdec_prompt=None, num_computed_tokens=30)
    assert scheduler.step() == ({}, {})
    assert scheduler.step(scheduler.arrive("b", "x", computed=20)) == ({}, {"b": 0})


def test_a_row_that_is_loaded_and_taken_in_one_step_then_has_its_last_keeper():
    scheduler = Scheduler(rows=1)
    scheduler.step(scheduler.arrive("a", "x", 30))
    copies = scheduler.step(scheduler.arrive("b", "x", 30), scheduler.arrive("c", "y", 30))
    assert copies == ({"b": 0}, {"c": 0})
    hits = [scheduler.arrive(name, name, 30).num_computed_tokens for name in "xy"]
    assert hits == [4, 20]
