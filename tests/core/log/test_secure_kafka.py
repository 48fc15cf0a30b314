import os
import subprocess
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ACLResourcePatternType, ResourcePattern, ResourceType
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic, open_log
from passerby.core.records import ModelChoice
from passerby.core.settings import Settings
from running import background, eventually, free_port, listening, missing
from servers import Broker, require

SECRET = "made-up-password"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"


def test_tls_sasl_and_acls_against_a_real_broker(tmp_path):
    require("openssl")
    if not (kafka := os.environ.get("KAFKA_DIST")):
        missing("KAFKA_DIST does not name a folder with Kafka's libs/ and a jdk/")
    java, port, inner = [f"{kafka}/jdk/bin/java", "-cp", f"{kafka}/libs/*"], free_port(), free_port()
    for line in (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out ca -subj /CN=test -addext subjectAltName=IP:127.0.0.1",
        f"pkcs12 -export -inkey key -in ca -out store -passout pass:{SECRET}"
        " -macalg sha1 -keypbe PBE-SHA1-3DES -certpbe NONE",
    ):
        subprocess.run(["openssl", *line.split()], cwd=tmp_path, check=True, capture_output=True)
    with closing(Broker(tmp_path / "plain")) as plain:
        keeper = f"127.0.0.1:{plain.keeper_port}"
        user = f"--alter --add-config SCRAM-SHA-512=[password={SECRET}] --entity-type users --entity-name me"
        subprocess.run(
            [*java, "kafka.admin.ConfigCommand", "--zookeeper", keeper, *user.split()], check=True, capture_output=True
        )
        (properties := tmp_path / "secure.properties").write_text(f"""
            broker.id=1
            zookeeper.connect={keeper}
            log.dirs={tmp_path}/logs
            listeners=PLAINTEXT://127.0.0.1:{inner},SASL_SSL://127.0.0.1:{port}
            controlled.shutdown.enable=false
            authorizer.class.name=kafka.security.auth.SimpleAclAuthorizer
            super.users=User:ANONYMOUS
            sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={SCRAM}
            ssl.keystore.type=PKCS12
            ssl.keystore.location={tmp_path}/store
            ssl.keystore.password={SECRET}""")
        plain("kill9")  # only its ZooKeeper is wanted
        with background([*java, "-Xmx256m", "kafka.Kafka", properties], stdout=subprocess.DEVNULL):
            eventually(lambda: listening(port))
            good = {"kafka_tls": True, "kafka_ca_file": tmp_path / "ca", "kafka_user": "me", "kafka_password": SECRET}

            def opened(**changes):
                return open_log(Settings(data=tmp_path / "data", kafka=f"127.0.0.1:{port}", **good | changes))

            for wrong in ({"kafka_ca_file": None}, {"kafka_password": SECRET + "2"}):
                with pytest.raises(PasserbyError, match="kafka_") as caught:
                    opened(**wrong)
                assert SECRET not in str(caught.value)
            with closing(KafkaAdminClient(bootstrap_servers=f"127.0.0.1:{inner}")) as admin:

                def allow(*operations):
                    topics = ResourcePattern(ResourceType.TOPIC, "passerby.", ACLResourcePatternType.PREFIXED)
                    admin.create_acls(
                        [ACL("User:me", "*", each, ACLPermissionType.ALLOW, topics) for each in operations]
                    )

                def refusal():
                    try:
                        with opened() as log:
                            log.put(Topic.CHOICE, "key", ModelChoice("base"))
                            assert log.table(Topic.CHOICE, ModelChoice) == {"key": ModelChoice("base")}
                    except PasserbyError as error:
                        return str(error)
                    return ""

                assert "ACLs" in refusal()
                open_log(Settings(data=tmp_path / "data", kafka=f"127.0.0.1:{inner}")).close()
                allow(ACLOperation.READ, ACLOperation.WRITE)
                eventually(lambda: "DescribeConfigs" in refusal())
                allow(ACLOperation.DESCRIBE_CONFIGS)
                cluster = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
                admin.create_acls(
                    [ACL("User:me", "*", ACLOperation.IDEMPOTENT_WRITE, ACLPermissionType.ALLOW, cluster)]
                )
                eventually(lambda: not refusal())
                with opened() as log, pytest.raises(PasserbyError, match="AlterConfigs"):
                    log.set_retention(86400)
