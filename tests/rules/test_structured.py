"""Models inside other models, and the forms in which NDB stores them."""

import pytest
from google.cloud import ndb

import gcounter
from gcounter import Count, InvalidArgument, Sum
from tests.rules.helpers import count, declare, rules_for, stored, through_json


@pytest.mark.parametrize("base", [ndb.Model, gcounter.CountedModel])
@pytest.mark.parametrize("holder", [ndb.StructuredProperty, ndb.LocalStructuredProperty])
def test_an_embedded_copy_is_not_counted(base, holder):
    class Product(gcounter.CountedModel):
        name = ndb.StringProperty()
        number = ndb.ComputedProperty(lambda self: self.key and self.key.id())
        products = Count("products", by="name")

    Order = declare("Order", base, product=holder(Product), extras=holder(Product, repeated=True))
    hat = Product(name="hat")
    hat.put()
    order = Order(product=hat, extras=[Product(name="cap")]).put().get()
    order.put()
    assert (order.product.name, order.extras[0].number) == ("hat", None)  # It got no id.
    assert Product.products.get_many(["hat", "cap"]) == {"hat": 1, "cap": 0}

    key = order.extras[0].put()  # On its own, it is an entity like any other.
    assert Product.query(Product.number == key.id()).count() == 1
    order.key.delete()
    assert Product.products.get_many(["hat", "cap"]) == {"hat": 1, "cap": 1}


def test_the_outer_model_can_count_by_an_embedded_copy():
    Product = declare("Product", title=ndb.StringProperty(), products=Count("products"))
    Order = declare(
        "Order", product=ndb.StructuredProperty(Product), it=Count("n", by="product.title")
    )
    Order(product=Product(title="hat")).put()
    assert (Order.it["hat"].get(), Product.products.get()) == (1, 0)


class Issuer(ndb.Model):
    name = ndb.StringProperty()


class Coupon(ndb.Model):
    code = ndb.StringProperty()
    issuer = ndb.StructuredProperty(Issuer)


class Line(ndb.Model):
    qty = ndb.IntegerProperty()
    coupon = ndb.StructuredProperty(Coupon)


def order_model(where, holder=ndb.StructuredProperty):
    lines = holder(Line, repeated=True)
    return declare(
        "Order", lines=lines, it=Sum("n", of="lines.qty", where=where), note=ndb.StringProperty()
    )


def lines(first=None, code="X"):
    coupon = Coupon(code=code, issuer=Issuer(name="X"))
    return [Line(qty=1, coupon=first), Line(qty=10, coupon=coupon)]


@pytest.mark.parametrize(
    ("path", "items"),
    [
        ("lines.coupon.code", lines()),
        ("lines.coupon.code", lines()[::-1]),
        ("lines.coupon.issuer.name", lines()),
        ("lines.coupon.issuer.name", lines(first=Coupon())),
    ],
)
def test_a_put_that_would_misalign_a_value_that_is_read_is_refused(path, items):
    Order = order_model({path: "X"})
    with pytest.raises(
        InvalidArgument, match=f"Order.{path} .*Give every item one.*legacy_data=False"
    ):
        Order(lines=items).put()
    assert Order.query().count() == 0


def test_the_ways_to_store_it_safely(context):
    Order = order_model({"lines.coupon.code": "X"})
    Order(lines=lines(first=Coupon(issuer=Issuer()))).put()
    Order(lines=lines(first=Coupon())).put()  # Only the issuer is misaligned, and nothing reads it.
    Order(lines=[Line(qty=1), Line(qty=2)]).put()
    with context.new(legacy_data=False).use():
        Order(lines=lines()).put()
    assert Order.it.get() == 30


def test_local_structured_items_are_stored_whole():
    Order = order_model({"lines.coupon.code": "X"}, ndb.LocalStructuredProperty)
    Order(lines=lines()).put()
    assert Order.it.get() == 10


def test_a_stored_misaligned_value_counts_in_the_item_that_ndb_moves_it_to():
    key = declare("Order", ndb.Model, lines=ndb.StructuredProperty(Line, repeated=True))(
        lines=lines()
    ).put()
    Order = order_model({"lines.coupon.code": "X"})
    assert Order.it.get() == 1

    for with_a_new_coupon in lines(code="Y"), [*lines(), *lines()]:
        order = key.get()
        order.lines = with_a_new_coupon
        with pytest.raises(InvalidArgument, match="Give every item one"):
            order.put()

    order = key.get()  # Depending on the process, NDB moves the coupon or drops it.
    order.note = "It can still be edited."
    order.put()
    coupons = [(line.qty, line.coupon) for line in order.lines if line.coupon]
    assert Order.it.get() == sum(qty for qty, coupon in coupons if coupon.code)
    key.delete()
    assert Order.it.get() == 0


@pytest.mark.parametrize("kept", ["Y", None])
def test_a_stored_misaligned_entity_can_be_put_after_ndb_has_dropped_values(kept):
    Plain = declare("Order", ndb.Model, lines=ndb.StructuredProperty(Line, repeated=True))
    key = Plain(lines=[*lines(), *lines(code="Y")]).put()
    Order = order_model({"lines.coupon.code": "X"})
    order = key.get()
    order.lines = lines(code=kept)
    order.put()
    assert Order.it.get() == 0


@pytest.mark.parametrize(
    ("blob", "expected"),
    [
        (
            b"j\x02j\x00r\x0b\x1a\x03qty\x20\x00*\x02\x08\x07\x82\x01\x00",
            7,
        ),  # As Python 2 stored it.
        (b"x is no entity", None),
    ],
)
def test_a_local_structured_value_as_bytes(blob, expected):
    Order = order_model({}, ndb.LocalStructuredProperty)
    entity = stored(Order(id=1))
    entity.properties["lines"].blob_value = blob
    counts, _ = count(rules_for(through_json(Order)), entity)
    assert counts.get(Order.it.definition.top) == expected
