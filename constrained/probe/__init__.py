"""What a model really does: its markers, its quantization and whether it thinks."""

from __future__ import annotations

from typing import Any

from tqdm import tqdm

from ..loading.quantization import check_quantization
from ..loading.sources import Source, locate
from ..model import Model, load
from .markers import MarkerCheck, read_setup
from .report import Report
from .trials import QUESTIONS, Trial, reviewed, run_trial
from .verdicts import Behaviour, advise, count, judge

__all__ = ["Report", "probe"]

# What most reasoning models' publishers recommend. Greedy decoding makes many of them loop.
_USUAL_SAMPLING = {"temperature": 0.6, "top_p": 0.95}


def probe(
    source: Source = None,
    *,
    generate: bool = True,
    max_tokens: int = 512,
    seed: int = 0,
    **load_options: Any,
) -> Report:
    """Examine a model: its markers, its quantization, and whether it thinks and closes its thought.

    A folder that fails the quantization check is reported without being loaded.

    Args:
        source: Anything that `constrained.load` takes.
        generate: Whether to let the model write a few trial replies.
        max_tokens: The cap of each trial reply.
        seed: The seed of the trial replies.
        **load_options: The keywords of `constrained.load`.

    Returns:
        What was found, with a verdict and advice.

    Raises:
        ModelError: The model is missing, or cannot be loaded.

    Example:
        ```python
        print(probe("demo").behaviour.verdict)
        ```
    """
    given = load_options.pop("projector", None), load_options.pop("runtime", None)
    path, projector, reader, address = locate(source, *given)
    name = str(source or "demo")
    runtime, quantization = "Transformers" if path.is_dir() else "llama.cpp", None
    if reader == "mlx":
        runtime, quantization = "MLX", check_quantization(path)
        if quantization.problems:
            return Report(name, runtime, quantization)
    if address:
        runtime = reader
    else:
        source, load_options = path, load_options | {"runtime": reader, "projector": projector}
    with load(source, **load_options) as model:
        setup = read_setup(model)
        can_generate = generate and setup.start_states
        behaviour = _observe(model, setup, max_tokens, seed) if can_generate else None
    return Report(name, runtime, quantization, setup, behaviour)


def _observe(model: Model, setup: MarkerCheck, max_tokens: int, seed: int) -> Behaviour:
    published = dict(model.published_sampling)
    sampling = {"temperature": 1.0, **published} if published else dict(_USUAL_SAMPLING)
    switches = ("on", "off") if setup.switchable else ("on",)
    plan = [(switch, question) for switch in switches for question in QUESTIONS]
    trials: list[Trial] = []
    for switch, question in tqdm(plan, "generating", unit="reply", leave=False, disable=None):
        options = {**sampling, "max_tokens": max_tokens, "seed": seed + len(trials)}
        start = setup.start_states[switch]
        trials.append(run_trial(model, question, switch == "on", start, options))
    trials = reviewed(trials)
    verdict = judge(trials)
    advice = list(advise(verdict, trials, setup))
    return Behaviour(verdict, count(trials), advice, sampling, bool(published), max_tokens, trials)
