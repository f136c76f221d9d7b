"""Writes that bypass the library, as those of Google's console do."""

import os

from google.cloud import datastore


def edit_in_the_console(key, **values):
    """Change some of an entity's stored values, or create it with them."""
    assert os.environ["DATASTORE_EMULATOR_HOST"].startswith("127.0.0.1:")
    client = datastore.Client(key.project(), key.namespace(), database=key.database())
    entity = client.get(key._key) or datastore.Entity(key._key)
    entity.update(values)
    client.put(entity)
