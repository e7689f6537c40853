"""Fitting a Program's arena to a budget, by running kernels of its first stage again where their results are needed.

They are the fused kernels themselves, or their epilogues, so they give the same bits. A step runs only once if it is a
loop, a routine or a host call, or if it touches a tensor that the Program writes, such as BatchNorm's statistics.

Without a budget, what `backward` reads stays to the end so that it can be called again. Here it is freed, and a second
`backward` first repeats the forward kernels. Only the results of the steps that run once are held throughout.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice, starmap, takewhile

from graphc._exceptions import BadValueError
from graphc._ir import prim
from graphc._ir.value import Budget
from graphc._program.costs import flops_and_bytes
from graphc._program.fusion import drop_unread_stores
from graphc._program.memory import Memory, may_replace, plan_memory
from graphc._program.rerunning import Job, Order, Planner, extra_work
from graphc._program.schedule import AnyStep, Repeat, Schedule, Step, bytes_of
from graphc_kernels import expr
from graphc_kernels.expr import Buffer, Expr
from graphc_kernels.spec import Kernel, store
from graphc_runtime.abi import ARENA_SLOT
from graphc_runtime.extents import typical
from graphc_runtime.program import PREPARE

FLOPS_PER_BYTE, FLOPS_PER_LAUNCH = 8, 20_000  # What takes as long.
ORDERS_TRIED = 6  # A thinner order than the budget needs may thicken to less work.
LIMITS_TRIED = 4  # The arena has gaps, so it is somewhat larger than the live set.


def fit_to_budget(schedule: Schedule, budget: Budget) -> tuple[Schedule, Memory]:
    """With "auto", the arena is the least that repeating about one forward pass allows. With None, nothing is added."""
    plain = schedule, plan_memory(schedule)
    if isinstance(budget, int) and _arena(plain) <= budget:
        return plain
    jobs = _Jobs(schedule)
    if budget is None:
        return min(plain, jobs.planned(jobs.order), key=_arena)
    planner, descent = jobs.planner, jobs.planner.descent(jobs.order)
    if budget == "auto":
        *_, last = takewhile(lambda order: extra_work(order) <= planner.one_pass, starmap(planner.thickened, descent))
        return min(plain, jobs.planned(last), key=_arena)

    orders: list[tuple[Order, int]] = []
    limit = budget - jobs.lasting_bytes
    for _attempt in range(LIMITS_TRIED):
        while sum(peak <= limit for _, peak in orders) < ORDERS_TRIED and (thinner := list(islice(descent, 1))):
            orders += thinner
        if not (fitting := [planner.thickened(order, limit) for order, peak in orders if peak <= limit]):
            break
        planned = jobs.planned(best := min(fitting, key=extra_work))
        if _arena(planned) <= budget:
            return planned
        limit = planner.peak(best) - max(_arena(planned) - budget, budget // 100)
    thinnest = jobs.planned(planner.thickened(*[*orders, *descent][-1]))
    if (least := min(_arena(plain), _arena(thinnest))) > budget:
        raise BadValueError(
            f"memory_budget is {_described(budget)}, but the least that recomputing reaches for these shapes is "
            f"{_described(least)}. Raise the budget, or use a smaller batch."
        )
    return thinnest


def _arena(planned: tuple[Schedule, Memory]) -> int:
    plan = planned[1].plans[ARENA_SLOT]
    return replace(plan, sizes=tuple(map(typical, plan.sizes))).lay_out({})[1]


def _described(count: int) -> str:
    return f"{count} bytes ({count / 2**20:.1f} MB)"


class _Jobs:
    """A schedule in the planner's terms, and back."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        names = [name for name in schedule.stages if name != PREPARE]
        self._first, self._last = names[0], names[-1]
        forward = schedule.stages[self._first]
        self._rerunnable = _rerunnable(forward, schedule)
        self._own = {x for name in names for step in schedule.stages[name] for x in step.writes}
        self._own -= schedule.bindings.keys()

        once = {x for step in forward if id(step) not in self._rerunnable for x in step.writes}
        readers = [*self._rerunnable.values(), *(step for name in names[1:] for step in schedule.stages[name])]
        self._lasting = frozenset(x for step in readers for x in step.reads if x in once and names[1:]) & self._own
        self.lasting_bytes = sum(map(bytes_of, self._lasting))

        self._steps: dict[Job, Sequence[AnyStep]] = {}
        self._stage_of: dict[Job, str] = {}
        begun: set[Buffer] = set()
        for name in names:
            for step in schedule.stages[name]:
                job = self._job([step], [x for x in step.writes if x not in begun])
                self._stage_of[job] = name
                begun.update(step.writes)
        self.order = list(self._stage_of)
        self.planner = Planner({x: bytes_of(x) for x in self._own}, self._recipes())

    def _job(self, steps: Sequence[AnyStep], makes: Iterable[Buffer], rank: int | None = None) -> Job:
        """A `rank` makes it a recipe."""

        def planned(buffers: Iterable[Buffer]) -> tuple[Buffer, ...]:
            return tuple(x for x in dict.fromkeys(buffers) if x in self._own and x not in self._lasting)

        first, makes = steps[0], planned(makes)
        writes = planned(x for step in steps for x in step.writes)
        reads = planned(x for step in steps for x in step.reads if x not in writes)
        kernel = first.kernel if isinstance(first, Step) and len(steps) == 1 else None
        overwritable = tuple(old for old in reads if any(may_replace(kernel, old, new) for new in makes))
        if rank is None:
            job = Job(reads, makes, tuple(x for x in writes if x not in makes), overwritable)
        else:
            job = Job(
                reads, makes, (), overwritable, sum(_cost(step) for step in steps if isinstance(step, Step)), rank
            )
        self._steps[job] = steps
        return job

    def _recipes(self) -> dict[Buffer, Job]:
        """A buffer that several kernels fill, such as a concatenation, takes them all. Other results go to waste."""
        steps, writers = list(self._rerunnable.values()), defaultdict[Buffer, list[int]](list)
        for position, step in enumerate(steps):
            for buffer in step.writes:
                writers[buffer].append(position)
        made_by = defaultdict[tuple[int, ...], list[Buffer]](list)
        for buffer, filling in writers.items():
            made_by[tuple(filling)].append(buffer)
        recipes: dict[Buffer, Job] = {}
        for positions, buffers in sorted(made_by.items(), key=lambda item: (item[0][-1], len(item[0]))):
            makers = [steps[i] for i in positions]
            epilogues = _epilogues(makers[0], buffers) if len(makers) == 1 else {}
            rest = [buffer for buffer in buffers if buffer not in epilogues]
            recipes |= dict.fromkeys(rest, self._job(makers, rest, len(recipes)))
            for buffer, epilogue in epilogues.items():
                recipes[buffer] = self._job([epilogue], [buffer], len(recipes))
        return recipes

    def planned(self, order: Order) -> tuple[Schedule, Memory]:
        schedule = drop_unread_stores(self._schedule_for(order))
        if self._first == self._last:
            return schedule, plan_memory(schedule)
        forward, backward = schedule.stages[self._first], schedule.stages[self._last]
        is_spent = Buffer("spent", expr.BOOL, 1)
        stages = {self._first: [*forward, _set(is_spent, False)], self._last: [_set(is_spent, True), *backward]}
        memory = plan_memory(schedule.with_stages(schedule.stages | stages), lasting=self._lasting | {is_spent})

        # The replay is a part of the forward stage, in the same order and the same places, so the plan holds for it.
        needed, replay = {x for step in backward for x in step.reads} - self._lasting, []
        for step in reversed(forward):
            if any(x in needed and x not in schedule.bindings for x in step.writes):
                replay.append(step)
                needed.update(x for x in step.reads if x not in self._lasting)
        if replay:
            stages[self._last].insert(0, Repeat(is_spent, (*reversed(replay), _set(is_spent, False)), frozenset()))
        return schedule.with_stages(schedule.stages | stages), memory

    def _schedule_for(self, order: Order) -> Schedule:
        stages: dict[str, list[AnyStep]] = {name: [] for name in self._schedule.stages}
        stages[PREPARE] = self._schedule.stages[PREPARE]
        latest: dict[Buffer, Buffer] = {}
        waiting: list[AnyStep] = []  # Recipes run in the stage of the step that follows them.
        for job in order:
            steps = self._steps[job]
            if job in self._stage_of:
                stages[self._stage_of[job]] += [*waiting, steps[0].renamed(latest)]
                waiting = []
            else:
                again = {x: replace(x, name=f"{x} again") for step in steps for x in step.writes}
                sources = {x: latest[x] for step in steps for x in step.reads if x in latest}
                waiting += [step.renamed(sources | again) for step in steps]
                latest |= {x: again[x] for x in job.makes}
        return self._schedule.with_stages(stages)


def _rerunnable(forward: Sequence[AnyStep], schedule: Schedule) -> dict[int, Step]:
    """By their ids. The steps that fill one buffer are either all among them or not at all."""
    changing = {x for step in schedule.steps() for x in step.writes if x in schedule.bindings}
    steps = {
        id(step): step
        for step in forward
        if isinstance(step, Step) and (step.kernel.phases or not step.kernel.is_ordered)
        if changing.isdisjoint(step.reads + step.writes)
    }
    while True:
        once = {x for step in forward if id(step) not in steps for x in step.writes}
        if len(fewer := {key: step for key, step in steps.items() if once.isdisjoint(step.writes)}) == len(steps):
            return steps
        steps = fewer


def _epilogues(step: Step, buffers: Collection[Buffer]) -> dict[Buffer, Step]:
    """Kernels for those of `buffers` that follow from the earlier ones with no sum, as an activation from a product."""
    kernel, epilogues = step.kernel, {}
    stored: dict[Expr, Expr] = {}
    for each in kernel.stores if kernel.sums and len(kernel.stores) == len(kernel.writes) and not kernel.phases else ():
        if each.detail in buffers and not expr.offset_from_data(each):
            if not (alone := Kernel(kernel.axes, tuple(expr.rewrite([each], lambda x: stored.get(x, x))))).sums:
                epilogues[each.detail] = Step(alone, tuple(x for x in step.computes if x.op in prim.ELEMENTWISE))
            stored[each.operands[0]] = expr.load(each.detail, each.indices[0])
    return epilogues


def _cost(step: Step) -> float:
    flops, moved = flops_and_bytes(step.kernel)
    return typical(flops) + FLOPS_PER_BYTE * typical(moved) + FLOPS_PER_LAUNCH


def _set(flag: Buffer, value: bool) -> Step:
    return Step(Kernel((), (store(flag, 0, expr.constant(value, expr.BOOL)),)))
