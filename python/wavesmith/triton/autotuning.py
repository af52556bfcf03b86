"""Choosing among a kernel's configurations, where timing them would mean nothing."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Literal
from weakref import WeakKeyDictionary

from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from ..errors import InputError

Choice = Literal["first", "all"] | int


def run_once(launch: Callable[[], None], **_: object) -> list[float]:
    """All that fit take the same time, so the first of them is kept."""
    launch()
    return [1.0] * 3


def fits(tuner: Any, config: Any, options: dict[str, Any]) -> bool:
    options = options | config.all_kwargs()
    # It may set the block shapes of tensor descriptors.
    if config.pre_hook:
        config.pre_hook(tuner.nargs | options)
    try:
        tuner.fn.run(*tuner.nargs.values(), **options | {"warmup": True})._init_handles()
    except (OutOfResources, CompileTimeAssertionFailure):
        return False
    return True


class Autotuning:
    """Copies of autotuners, so that no choice made here reaches another GPU or the disk."""

    def __init__(self, choice: Choice) -> None:
        if choice not in ("first", "all") and not isinstance(choice, int):
            raise InputError(f'autotune must be "first", "all" or an index, not {choice!r}')
        self.choice, self.copies = choice, WeakKeyDictionary[Any, Any]()

    def copy_of(self, original: Any) -> Any:
        if original not in self.copies:
            tuner = copy.copy(original)
            tuner.cache, tuner.cache_results, tuner.do_bench = {}, False, run_once
            if isinstance(self.choice, int):
                if not -(count := len(original.configs)) <= self.choice < count:
                    raise InputError(f"autotune={self.choice}, but there are {count} configurations")
                tuner.configs = [original.configs[self.choice]]
            elif self.choice == "first":
                tuner.prune_configs = partial(first_that_fits, tuner, tuner.prune_configs)
            self.copies[original] = tuner
        return self.copies[original]


def first_that_fits(
    tuner: Any, prune: Callable[[dict[str, Any]], list[Any]], options: dict[str, Any]
) -> list[Any]:
    """If none does, the launch of the first says why."""
    configs = prune(options)
    return [next((config for config in configs if fits(tuner, config, options)), configs[0])]
