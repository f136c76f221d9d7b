"""A property that stores another value than the one it is given."""

from decimal import Decimal

from google.cloud import ndb


class Cents(ndb.IntegerProperty):
    def _validate(self, value):
        return Decimal(value)

    def _to_base_type(self, value):
        return int(value * 100)

    def _from_base_type(self, value):
        return Decimal(value) / 100
