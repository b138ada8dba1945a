"""Python client for goal-sidecar, which stores a durable goal for AI agents."""

from typing import TYPE_CHECKING, Any

from ._callbacks import Verdict
from ._round import RoundUsage
from ._sync import BoundTool, GoalSidecar, HumanTools, Round, Session, Signal, Watch
from ._values import Delay, Spend
from ._watches import Change
from .errors import GoalError, GoalSidecarError, ProtocolError, SidecarConnectionError
from .types import BlockedReason, Budget, BudgetDict, DriverStatus, GoalLimits, GoalLimitsDict, GoalView, Ref, RunResult

if TYPE_CHECKING:
    from ._async import AsyncBoundTool, AsyncGoalSidecar, AsyncHumanTools, AsyncRound, AsyncSession, AsyncSignal, AsyncWatch
else:

    def __getattr__(name: str) -> Any:
        # Importing asyncio takes longer than starting the sidecar, so the async classes are imported lazily.
        if name in __all__:
            from . import _async

            return getattr(_async, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AsyncBoundTool",
    "AsyncGoalSidecar",
    "AsyncHumanTools",
    "AsyncRound",
    "AsyncSession",
    "AsyncSignal",
    "AsyncWatch",
    "BlockedReason",
    "BoundTool",
    "Budget",
    "BudgetDict",
    "Change",
    "Delay",
    "DriverStatus",
    "GoalError",
    "GoalLimits",
    "GoalLimitsDict",
    "GoalSidecar",
    "GoalSidecarError",
    "GoalView",
    "HumanTools",
    "ProtocolError",
    "Ref",
    "Round",
    "RoundUsage",
    "RunResult",
    "Session",
    "SidecarConnectionError",
    "Signal",
    "Spend",
    "Verdict",
    "Watch",
]
