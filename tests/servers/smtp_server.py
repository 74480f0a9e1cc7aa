"""An SMTP server on the port of its first argument, which prints each mail as JSON.

The second is the password of `swale`, and the third the most bytes of a message.
"""

import email
import email.policy
import json
import signal
import ssl
import sys

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if "unknown" in address or "busy" in address and envelope.rcpt_tos:
            return "550 no such user" if "unknown" in address else "451 try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        if "spam" in mail["subject"]:
            return "554 content rejected"
        fields = {
            "to": envelope.rcpt_tos,
            "headers": mail.keys(),
            "subject": mail["subject"],
            "body": mail.get_body().get_content(),
            "files": [
                (file.get_filename(), len(file.get_payload(decode=True)))
                for file in mail.iter_attachments()
            ],
        }
        print(json.dumps(fields), flush=True)
        return "250 OK"


def log_in(server, session, envelope, mechanism, given):
    return AuthResult(
        success=(given.login, given.password) == (b"swale", sys.argv[2].encode()),
        handled=False,
    )


tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain("cert.pem", "key.pem")
Controller(
    Handler(),
    hostname="127.0.0.1",
    port=int(sys.argv[1]),
    server_hostname="mail",
    data_size_limit=int(sys.argv[3]) if sys.argv[3:] else 1 << 25,
    ready_timeout=60,
    tls_context=tls,
    require_starttls=True,
    authenticator=log_in,
    auth_required=True,
).start()
signal.pause()
