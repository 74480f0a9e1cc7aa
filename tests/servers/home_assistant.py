"""Runs Home Assistant's core with its MQTT integration, and no other.

usage: home_assistant.py FOLDER PORT USER PASSWORD

It keeps FOLDER/states.json equal to the entities' states, and logs every warning.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader


async def main(folder, port, user, password):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # MQTT needs these only for its set-up in a browser, and they would listen on a port.
    hass.config.components.update(["http", "file_upload", "websocket_api"])
    await hass.async_start()
    broker = {"broker": "127.0.0.1", "port": int(port)}
    entry = config_entries.ConfigEntry(
        data={**broker, "username": user, "password": password},
        discovery_keys=MappingProxyType({}),
        domain="mqtt",
        minor_version=2,
        # Swale needs no birth message, and a broker's restart could interrupt one.
        options={"birth_message": {}},
        source="user",
        subentries_data=None,
        title="broker",
        unique_id=None,
        version=1,
    )
    await hass.config_entries.async_add(entry)
    if entry.state is not config_entries.ConfigEntryState.LOADED:
        sys.exit("the MQTT integration did not load")
    draft = Path(folder, "states.new")
    while True:
        states = {
            state.entity_id: {"state": state.state, **state.attributes}
            for state in hass.states.async_all()
        }
        draft.write_text(json.dumps(states))
        draft.replace(draft.with_suffix(".json"))
        await asyncio.sleep(0.2)


logging.basicConfig(level=logging.WARNING)
asyncio.run(main(*sys.argv[1:]))
