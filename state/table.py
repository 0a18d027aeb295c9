"""The one table. The stack creates it from this model, which names only the fields that DynamoDB must know."""

from typing import Any

from pynamodb.attributes import NumberAttribute, UnicodeAttribute
from pynamodb.constants import PAY_PER_REQUEST_BILLING_MODE
from pynamodb.indexes import GlobalSecondaryIndex, KeysOnlyProjection
from pynamodb.models import Model


class DueIndex(GlobalSecondaryIndex["Row"]):  # type: ignore[no-untyped-call]
    """Sparse, since most items have no due time. Keys only, so that writing any other field costs it nothing."""

    class Meta:
        index_name = "due"
        projection = KeysOnlyProjection()

    shard = NumberAttribute(hash_key=True)
    due = NumberAttribute(range_key=True)


class Row(Model):
    pk = UnicodeAttribute(hash_key=True)
    sk = UnicodeAttribute(range_key=True)
    shard = NumberAttribute(null=True)
    due = NumberAttribute(null=True)
    by_due = DueIndex()


def bind(table: str, client: Any) -> type[Row]:
    """The model of one particular table."""

    class BoundRow(Row):
        class Meta:
            table_name = table
            billing_mode = PAY_PER_REQUEST_BILLING_MODE

    # pynamodb takes no client, and its own would cost a second session and have other timeouts and credentials.
    BoundRow._get_connection().connection._client = client
    return BoundRow
