"""A user's step as a stage: routes items in by type, and checks what comes out."""

from functools import partial

from tpf.flow.scope import WHOLE_INPUT, Scope, Stream
from tpf.flow.watchboard import Watchboard
from tpf.pipeline.plan import Cardinality, StepPlan
from tpf.steps.call import Call
from tpf.steps.callees import Bound, bind, bind_blocking
from tpf.steps.mapping import REJECTED, Results, map_inline, map_on_loop
from tpf.steps.streaming import expand, gather, gather_async


class Step:
    def __init__(self, plan: StepPlan, index: int, board: Watchboard) -> None:
        assert plan.service is not None
        self._plan = plan
        self._index = index
        self._board = board
        self._service = bind(plan.service)
        self._is_async = plan.service.is_async
        self._outbound = bind_blocking(plan.outbound) if plan.outbound else None

    def __call__(self, upstream: Stream, scope: Scope) -> Stream:
        plan, totals = self._plan, scope.totals[self._index]
        coerce, outbound, may_skip = plan.emits.coerce, self._outbound, plan.may_skip
        numbers_records = plan.cardinality is Cardinality.ONE_TO_MANY
        call = Call(plan, self._index, scope, self._board)
        results = self._results(upstream, scope, call)
        origin = WHOLE_INPUT
        try:
            for origin, value, passed in results:
                if not passed:
                    if value is REJECTED or (value is None and may_skip):
                        continue
                    value = coerce(value)
                    if outbound is not None:
                        value = plan.gives.coerce(outbound(call.context, value))
                    totals.emitted += 1
                    if numbers_records and origin == WHOLE_INPUT:
                        origin = totals.emitted + totals.rejected
                yield origin, value
            scope.check()
        except BaseException as error:
            call.origin = origin
            raise call.failed(error) from error
        finally:
            results.close()
            upstream.close()

    def _results(self, upstream: Stream, scope: Scope, call: Call) -> Results:
        return self._calls(self._service, upstream, scope, call)

    def _calls(self, service: Bound, upstream: Stream, scope: Scope, call: Call) -> Results:
        plan, is_async = self._plan, self._is_async
        totals, concurrency = scope.totals[self._index], plan.config.concurrency
        accepts = plan.accepts if plan.bypassed else object
        new_call = partial(Call, plan, self._index, scope, self._board)

        def enters(item: object) -> bool:
            if isinstance(item, accepts):
                totals.received += 1
                return True
            return False

        if plan.cardinality is Cardinality.ONE_TO_ONE:
            if not is_async and concurrency == 1:
                return map_inline(upstream, enters, service, call)
            return map_on_loop(upstream, enters, service, new_call, is_async, concurrency)
        if plan.cardinality is Cardinality.ONE_TO_MANY:
            return expand(upstream, enters, service, new_call, is_async, concurrency)
        many = plan.cardinality is Cardinality.MANY_TO_MANY
        if is_async:
            return gather_async(upstream, enters, service, new_call(), many)
        return gather(upstream, enters, service, new_call(), many, plan.leaves)
