"""Puts TLS and SASL/PLAIN in front of librdkafka's mock cluster, which has neither.

Arguments: the port to listen on, the broker's address, and where to write the authority's certificate.
"""

import asyncio
import ssl
import struct
import sys

import trustme

PORT, BROKER, AUTHORITY = int(sys.argv[1]), sys.argv[2].split(":"), sys.argv[3]
HANDSHAKE, VERSIONS, AUTHENTICATE = 17, 18, 36


async def receive(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4), "big"))


def send(writer, frame):
    writer.write(struct.pack(">i", len(frame)) + frame)


def address(port):
    return b"127.0.0.1" + struct.pack(">i", int(port))


async def serve(client, to_client):
    broker, to_broker = await asyncio.open_connection(*BROKER)
    logged_in = False
    while True:
        request = await receive(client)
        kind, version = struct.unpack_from(">hh", request)
        if kind == HANDSHAKE:
            reply = request[4:8] + struct.pack(">hih", 0, 1, 5) + b"PLAIN"
        elif kind == AUTHENTICATE:
            logged_in = request.endswith(b"\0ann\0sesame")
            reply = request[4:8] + struct.pack(">hhi", 0 if logged_in else 58, -1, 0)
        elif logged_in or kind == VERSIONS:
            send(to_broker, request)
            reply = (await receive(broker)).replace(address(BROKER[1]), address(PORT))
            if kind == VERSIONS and version < 3:
                count = struct.unpack_from(">i", reply, 6)[0] + 2
                reply = reply[:6] + struct.pack(">i6h", count, HANDSHAKE, 0, 1, AUTHENTICATE, 0, 0) + reply[10:]
        else:
            return to_client.close()
        send(to_client, reply)


async def main():
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(AUTHORITY)
    await (await asyncio.start_server(serve, "127.0.0.1", PORT, ssl=tls)).serve_forever()


asyncio.run(main())
