"""Serves the units 1 and 2 with pymodbus, and prints each request.

usage: modbus.py tcp PORT | modbus.py rtu LINK

LINK becomes a pseudo-terminal, as a USB adapter's port would appear.
"""

import asyncio
import os
import struct
import sys
import tty

from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice


def words(layout, value):
    packed = struct.pack(f">{layout}", value)
    return list(struct.unpack(f">{len(packed) // 2}H", packed))


def unit(number):
    holding = [
        *words("H", 65_436),
        *words("h", -100 * number),
        *words("I", 2_147_549_186),
        *reversed(words("i", -100_000)),
        *words("f", float("nan")),
    ]
    inputs = [*words("f", 21.7), *reversed(words("f", -0.25))]
    bits = [nth == 9 for nth in range(16)]
    tables = (
        SimData(0, values=bits, datatype=DataType.BITS),
        SimData(0, values=[not bit for bit in bits], datatype=DataType.BITS),
        SimData(0, values=holding, datatype=DataType.REGISTERS),
        SimData(100, values=inputs, datatype=DataType.REGISTERS),
    )
    return SimDevice(id=number, simdata=tuple([table] for table in tables))


def trace(is_answer, pdu):
    if not is_answer:
        print(pdu.dev_id, pdu.function_code, pdu.address, pdu.count, flush=True)
    return pdu


def cable(link):
    """Joins two pseudo-terminals, links to one, and names the other."""
    (ours, our_port), (theirs, their_port) = os.openpty(), os.openpty()
    for port in (our_port, their_port):
        tty.setraw(port)

    def copy(source, target):
        os.write(target, os.read(source, 512))

    for source, target in ((ours, theirs), (theirs, ours)):
        asyncio.get_running_loop().add_reader(source, copy, source, target)
    os.symlink(os.ttyname(their_port), link)
    return os.ttyname(our_port)


async def main(transport, place):
    units = [unit(1), unit(2)]
    options = {"trace_pdu": trace, "ignore_missing_devices": True}
    if transport == "tcp":
        server = ModbusTcpServer(units, address=("127.0.0.1", int(place)), **options)
    else:
        server = ModbusSerialServer(units, port=cable(place), **options)
    await server.serve_forever(background=True)
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(main(*sys.argv[1:]))
