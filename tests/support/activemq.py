"""Debian's ActiveMQ on this machine's loopback, for tests and benchmarks."""

import socket
import subprocess
import time
from pathlib import Path

import stomp
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.support.programs import free_port, missing, program

HOME = Path("/usr/share/activemq")
USER, PASSWORD = "reader", r"s3cret: with spaces\c and \\"

_CONFIGURATION = """\
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans
           http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" dataDirectory="{folder}/data"
          advisorySupport="false">
    <persistenceAdapter><kahaDB directory="{folder}/data" journalDiskSyncStrategy="periodic"/></persistenceAdapter>
    <plugins>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true">
        <users><authenticationUser username="{user}" password="{password}" groups="users"/></users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry queue="*" read="users,anonymous" write="users,anonymous" admin="users,anonymous"/>
        <authorizationEntry topic="*" read="users,anonymous" write="users,anonymous" admin="users,anonymous"/>
        <authorizationEntry queue="ActiveMQ.DLQ" read="anonymous" write="anonymous" admin="anonymous"/>
        <authorizationEntry queue="closed.*" read="others" write="anonymous" admin="users,anonymous"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    <sslContext>
      <sslContext keyStore="file:{folder}/broker.p12" keyStoreType="PKCS12" keyStorePassword="password"
                  trustStore="file:{folder}/trusted.p12" trustStoreType="PKCS12" trustStorePassword="password"/>
    </sslContext>
    <transportConnectors>
      <transportConnector uri="stomp+ssl://127.0.0.1:{tls_port}?needClientAuth=true"/>
      {ipv6}
      <transportConnector uri="stomp://127.0.0.1:{port}"/>
    </transportConnectors>
  </broker>
</beans>"""


class ActiveMQ:
    """It has a plain port, and a TLS one that wants a client certificate and has its own for `localhost`.

    Where the loopback has IPv6, `ipv6_port` listens only there. No test's user may read the queues `closed.*`.
    """

    def __init__(self, folder, *java_options):
        if not (HOME / "bin/activemq.jar").exists():
            missing("ActiveMQ")
        self.folder, self.port, self.tls_port, self._java_options = folder, free_port(), free_port(), java_options
        self.url = f"stomp://127.0.0.1:{self.port}"
        self.ca, self.certificate = folder / "ca.pem", folder / "client.pem"
        self._make_certificates()
        self.ipv6_port = free_port() if _has_ipv6() else None
        ipv6 = f'<transportConnector uri="stomp://[::1]:{self.ipv6_port}"/>' if self.ipv6_port else ""
        ports = {"port": self.port, "tls_port": self.tls_port, "ipv6": ipv6}
        (folder / "activemq.xml").write_text(
            _CONFIGURATION.format(folder=folder, user=USER, password=PASSWORD, **ports)
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        places = [f"-Dactivemq.{name}={self.folder}" for name in ("base", "conf", "data")]
        command = [program("java"), *self._java_options, f"-Dactivemq.home={HOME}", *places]
        command += ["-jar", HOME / "bin/activemq.jar", "start", f"xbean:file:{self.folder}/activemq.xml"]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder)
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as attempt:
                if attempt.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"ActiveMQ did not start:\n{(self.folder / 'log').read_text()}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def client(self):
        connection = stomp.Connection11([("127.0.0.1", self.port)], auto_decode=False)
        connection.set_listener("replies", replies := _Replies())
        connection.connect(wait=True)
        return connection, replies

    def send(self, destination, bodies):
        """Returns once the broker has stored them all."""
        connection, replies = self.client()
        transaction = connection.begin()
        for body in bodies:
            connection.send(destination, body, persistent="true", transaction=transaction)
        connection.commit(transaction, receipt="sent")
        until(lambda: replies.receipts)
        connection.disconnect()

    def left_in(self, queue):
        """Returns the messages that no one has acknowledged. They stay in the queue."""
        connection, replies = self.client()
        connection.subscribe(queue, "1", browser="true", ack="client")
        until(lambda: any(frame.headers.get("browser") == "end" for frame in replies.messages))
        connection.disconnect()
        return [frame.body for frame in replies.messages[:-1]]

    def _make_certificates(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca)
        authority.issue_cert("collector.example").private_key_and_cert_chain_pem.write_to_path(self.certificate)
        own, locked = authority.issue_cert("localhost"), serialization.BestAvailableEncryption(b"password")
        key = serialization.load_pem_private_key(own.private_key_pem.bytes(), None)
        certificate = x509.load_pem_x509_certificate(own.cert_chain_pems[0].bytes())
        trusted = pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(authority.cert_pem.bytes()), b"ca")
        keys = pkcs12.serialize_key_and_certificates(b"broker", key, certificate, None, locked)
        (self.folder / "broker.p12").write_bytes(keys)
        (self.folder / "trusted.p12").write_bytes(pkcs12.serialize_java_truststore([trusted], locked))


def _has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


class _Replies(stomp.ConnectionListener):
    def __init__(self):
        self.messages, self.receipts = [], []

    def on_message(self, frame):
        self.messages.append(frame)

    def on_receipt(self, frame):
        self.receipts.append(frame)


def until(condition, seconds=120):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
