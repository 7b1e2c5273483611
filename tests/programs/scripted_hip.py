"""scripted_hip.py STAND_IN ROCR FUNCTIONS SCRIPT: plays HIP 6.4 to the tracer, over the real ROCr.

SCRIPT is Python that calls `launch`, `replay` and `complete`. Times count from the printed origin.
"""

import ctypes as c
import struct
import sys
import time

BLOCK_BYTES, API, COMMANDS = 1520, 3, 2
stand_in, rocr, functions, script = sys.argv[1:]
names = functions.split()

hip = c.CDLL(stand_in)
table = (c.c_char_p * len(names))(*(name.encode() for name in names))
c.c_void_p.in_dll(hip, "function_names").value = c.addressof(table)
c.c_uint.in_dll(hip, "function_count").value = len(names)
assert c.CDLL(rocr).hsa_init() == 0
address = c.c_void_p.in_dll(hip, "tracer_callback").value
if not address:
    sys.exit("nothing was registered")
callback = c.CFUNCTYPE(c.c_int, c.c_uint, c.c_uint, c.c_void_p)(address)
kernel_names = {}
origin = time.clock_gettime_ns(time.CLOCK_BOOTTIME) + 10**10
print(origin)


def address_of(name):
    return c.addressof(kernel_names.setdefault(name, c.create_string_buffer(name.encode())))


def call(function, arguments):
    block = c.create_string_buffer(BLOCK_BYTES + 32)
    assert callback(API, names.index(function), block) == 0
    block[16 : 16 + len(arguments)] = arguments
    for phase in struct.unpack_from("2Q", block, BLOCK_BYTES + 16):
        c.CFUNCTYPE(None, c.c_uint, c.c_void_p)(phase)(names.index(function), block)
    return struct.unpack_from("Q", block)[0]


def launch(name):
    return call("hipLaunchKernel", struct.pack("Q6I", address_of(name), *[1] * 6))


def replay():
    return call("hipGraphLaunch", struct.pack("Q", 0x1000))


def complete(correlation, name, begin, end, queue=0):
    times = origin + begin, origin + end
    record = struct.pack(
        "3I3QiQQ", COMMANDS, 0x11F0, 0, correlation, *times, 1, queue, address_of(name)
    )
    # Newer releases announce each record with this value, which is no pointer.
    callback(COMMANDS, 0, 1)
    callback(COMMANDS, 0, record)


exec(script)
