"""One debate's money. No call is made until its worst case is set aside."""

from decimal import Decimal


class Budget:
    """Keeps what a debate has spent and reserved within its cost cap."""

    def __init__(self, cap: Decimal) -> None:
        self._cap = cap
        self.spent = Decimal(0)
        self.reserved = Decimal(0)

    @property
    def left(self) -> Decimal:
        return self._cap - self.spent - self.reserved

    def reserve(self, amount: Decimal) -> None:
        if amount > max(self.left, Decimal(0)):
            raise ValueError(f"cannot reserve ${amount} with ${self.left} left")
        self.reserved += amount

    def settle(self, reserved: Decimal, charge: Decimal) -> None:
        self.reserved -= reserved
        self.spent += charge
