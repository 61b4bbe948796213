"""Reserves, settles and receipts everything that one debate pays for."""

import asyncio
from decimal import Decimal

from innerpond.model import Charge, Finish, Purchase, Receipt, Recorder, Reservation, Usage
from innerpond_router.budget import Budget


class Meter:
    """The only way to spend a debate's budget. It never awaits, so no cancellation can cut it short."""

    def __init__(self, budget: Budget, began_at: float) -> None:
        self.budget = budget
        self.began_at = began_at
        self.purchases = 0
        self._unbegun: set[int] = set()  # reservations that are still waiting for their turn
        self._now = asyncio.get_running_loop().time

    def available(self, keep_usd: Decimal) -> Decimal:
        return max(self.budget.left - keep_usd, Decimal(0))

    def reserve(self, purchase: Purchase, recorder: Recorder) -> Reservation:
        self.budget.reserve(purchase.most_usd)
        self.purchases += 1
        self._unbegun.add(self.purchases)
        return Reservation(self.purchases, purchase, recorder, opened_at=self._now())

    def begin(self, reservation: Reservation) -> None:
        """Records that the purchase is about to be sent. From here on, a crash leaves it billed."""
        self._record_start(reservation, reservation.purchase.assumed_charge("interrupted"))

    def settle(
        self, reservation: Reservation, charge: Charge, output: str = "", finish: Finish = "stop"
    ) -> Receipt:
        if reservation.id in self._unbegun:
            self._record_start(reservation, Charge("interrupted", Usage(), Decimal(0)))
        reserved_usd = reservation.purchase.most_usd
        receipt = self._receipt(reservation, charge)
        self.budget.settle(reserved_usd, receipt.held_usd)
        reservation.recorder.receipt(receipt, output, finish)
        if receipt.cost_usd > reserved_usd and self.budget.left < 0:
            reservation.recorder.degraded(
                f"`{receipt.endpoint}` charged more than its price and limit allow, past the cap."
            )
        return receipt

    def _record_start(self, reservation: Reservation, if_interrupted: Charge) -> None:
        self._unbegun.remove(reservation.id)
        reservation.recorder.opened(self._receipt(reservation, if_interrupted))

    def _receipt(self, reservation: Reservation, charge: Charge) -> Receipt:
        purchase = reservation.purchase
        held_usd = charge.cost_usd
        if charge.may_be_more:
            held_usd = max(held_usd, purchase.most_usd)
        return Receipt(
            turn=purchase.turn,
            role=purchase.role,
            endpoint=purchase.endpoint,
            model=purchase.model,
            tier=purchase.tier,
            reason=purchase.reason,
            status=charge.status,
            usage=charge.usage,
            estimated=charge.is_estimated,
            cost_usd=charge.cost_usd,
            start_s=reservation.opened_at - self.began_at,
            ttft_s=charge.ttft_s,
            duration_s=self._now() - reservation.opened_at,
            id=reservation.id,
            choice=purchase.choice,
            held_usd=held_usd,
            waited_for=charge.waited_for,
            waited_s=charge.waited_s,
            large_usd=charge.cost_usd if charge.large_usd is None else charge.large_usd,
        )
