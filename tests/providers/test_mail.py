"""E-mail and notifiers, sent to a server on this machine."""

import pytest
from tests import servers

import tidewheel as tw


@pytest.fixture
def inbox(bench):
    with servers.mailbox() as (port, messages):
        bench.port = port
        bench.connect("smtp_default", f"smtp://127.0.0.1:{port}?disable_ssl=1&disable_tls=1&from_email=etl@example.com")
        yield messages


def failing(**options):
    def fail():
        tw.mask_secret("hunter2-hunter2")
        raise ValueError("<b>hunter2-hunter2</b> was refused")

    return lambda: tw.PythonOperator(task_id="load", python_callable=fail, **options)


def body(message):
    return message.get_body().get_content()


def test_a_retry_and_a_failure_are_reported(bench, inbox):
    run = bench.alone(failing(retries=1, email="a@example.com; b@example.com"))
    retry, failure = inbox
    assert "will be retried" in retry["Subject"] and failure["Subject"] == f"dag0.load failed in run {run.run_id}"
    assert (failure.recipients, failure["From"]) == (["a@example.com", "b@example.com"], "etl@example.com")
    assert "Try 2 of 2" in body(failure) and "&lt;b&gt;***&lt;/b&gt; was refused" in body(failure)


def test_reports_can_be_switched_off(bench, inbox):
    bench.alone(failing(retries=1, email="a@example.com", email_on_retry=False, email_on_failure=False))
    assert inbox == []


def test_the_smtp_section_and_templates_are_honoured(bench, inbox, monkeypatch, tmp_path):
    bench.connect("smtp_default", None)
    (tmp_path / "subject").write_bytes(b"\xef\xbb\xbfOh, {{ ti.task_id }}\r\n")
    for name, value in {
        "HOST": "127.0.0.1",
        "PORT": bench.port,
        "STARTTLS": False,
        "MAIL_FROM": "x@example.com",
    }.items():
        monkeypatch.setenv(f"AIRFLOW__SMTP__SMTP_{name}", str(value))
    monkeypatch.setenv("AIRFLOW__EMAIL__SUBJECT_TEMPLATE", str(tmp_path / "subject"))
    bench.alone(failing(email=["a@example.com"]))
    assert [(message["Subject"], message["From"]) for message in inbox] == [("Oh, load", "x@example.com")]


def test_with_no_server_the_report_becomes_an_alert(bench):
    bench.alone(failing(email="a@example.com"))
    assert any("There is no mail server" in alert.text for alert in bench.alerts)


def test_operators_and_notifiers_send(bench, inbox, tmp_path):
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier
    from airflow.providers.smtp.operators.smtp import EmailOperator

    (tmp_path / "report.csv").write_text("a,b")
    mail = {"to": "a@example.com", "html_content": "Grüße"}

    def make():
        tw.chain(
            tw.EmailOperator(
                task_id="a", subject="{{ ds }}", bcc="c@example.com", files=[f"{tmp_path}/report.csv"], **mail
            ),
            EmailOperator(task_id="b", subject="provider", **mail),
            failing(on_failure_callback=SmtpNotifier(subject="{{ ti.task_id }} failed", **mail))(),
        )

    bench.alone(make)
    assert [(message["Subject"], body(message)) for message in inbox] == [
        (subject, "Grüße") for subject in ("2026-03-02", "provider", "load failed")
    ]
    assert inbox[0].recipients == ["a@example.com", "c@example.com"] and "Bcc" not in inbox[0]
    assert [part.get_filename() for part in inbox[0].iter_attachments()] == ["report.csv"]


def test_the_notifiers_own_templates_render(bench, inbox):
    from airflow.providers.smtp.notifications.smtp import SmtpNotifier

    run = bench.alone(failing(on_failure_callback=SmtpNotifier(to="a@example.com")))
    assert inbox, run.log("load")
    assert "load" in inbox[0]["Subject"] and run.run_id in body(inbox[0])


def test_ses_as_the_backend(bench, monkeypatch):
    requests = []
    monkeypatch.setenv("AIRFLOW__EMAIL__EMAIL_BACKEND", "airflow.providers.amazon.aws.utils.emailer.send_email")
    monkeypatch.setenv("AIRFLOW__EMAIL__FROM_EMAIL", "etl@example.com")
    with servers.web(lambda request: requests.append(request.body) or (400, {})) as port:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        bench.alone(failing(email="a@example.com"))
    assert b"Action=SendRawEmail" in requests[0] and b"a%40example.com" in requests[0]
