"""E-mail: `send_email`, and the report of a failure or a retry."""

import html
from collections.abc import Iterable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.authoring.connections import Connection
from tidewheel.authoring.exceptions import AirflowConfigException
from tidewheel.authoring.logs import log
from tidewheel.authoring.masking import redact
from tidewheel.authoring.settings import conf

_HOOK = "airflow.providers.smtp.hooks.smtp.SmtpHook"
_SMTP = "airflow.utils.email.send_email_smtp"


def send_email(
    to: str | Iterable[str],
    subject: str,
    html_content: str,
    files: list[str] | None = None,
    dryrun: bool = False,
    cc: str | Iterable[str] | None = None,
    bcc: str | Iterable[str] | None = None,
    **options: Any,
) -> None:
    """Send through `[email] email_backend`."""
    if dryrun:
        return
    if conn_id := options.pop("conn_id", None) or conf.get("email", "email_conn_id", None):
        options["conn_id"] = conn_id
    options.setdefault("from_email", conf.get("email", "from_email", None))
    backend = resolve_name(conf.get("email", "email_backend", _SMTP))
    backend(get_email_address_list(to), " ".join(subject.split()), html_content, files=files, cc=cc, bcc=bcc, **options)


def send_email_smtp(
    to: str | Iterable[str], subject: str, html_content: str, conn_id: str = "smtp_default", **options: Any
) -> None:
    connection = _server(conn_id)
    hook = resolve_name(_HOOK)(conn_id)
    hook.get_connection = lambda _: connection
    sender = conf.get("smtp", "smtp_mail_from", None) or options.pop("from_email", None)
    options["from_email"] = sender or connection.extra_dejson.get("from_email") or "airflow@example.com"
    with hook:
        hook.send_email_smtp(to=to, subject=subject, html_content=html_content, **options)


def build_mime_message(mail_from: str | None, to: str | Iterable[str], *args: Any, **kwargs: Any) -> Any:
    """The message and its recipients."""
    return resolve_name(_HOOK)()._build_mime_message(mail_from, to, *args, **kwargs)


def _server(conn_id: str) -> Connection:
    """`[smtp]` names the server and the connection holds the login; or the connection holds both."""
    stored = Connection.get(conn_id) if runtime.read("connection", conn_id) is not None else Connection()
    if not (host := conf.get("smtp", "smtp_host", None)):
        if not stored.host:
            raise AirflowConfigException(
                f"There is no mail server. Set [smtp] smtp_host or [email] email_backend, or create {conn_id!r}."
            )
        return stored
    return Connection(
        conn_id,
        host=host,
        port=conf.getint("smtp", "smtp_port", 25),
        login=stored.login or conf.get("smtp", "smtp_user", None),
        password=stored.password or conf.get("smtp", "smtp_password", None),
        extra={
            "disable_tls": not conf.getboolean("smtp", "smtp_starttls", True),
            "disable_ssl": not conf.getboolean("smtp", "smtp_ssl", False),
            "timeout": conf.getint("smtp", "smtp_timeout", 30),
            "retry_limit": conf.getint("smtp", "smtp_retry_limit", 5),
            "ssl_context": conf.get("email", "ssl_context", "default"),
        },
    )


def get_email_address_list(addresses: str | Iterable[str]) -> list[str]:
    if isinstance(addresses, str):
        addresses = addresses.replace(";", ",").split(",")
    return [address.strip() for address in addresses if address.strip()]


def mail_report(context: Mapping[str, Any]) -> None:
    """The callback behind `email_on_failure` and `email_on_retry`."""
    ti, task = context["ti"], context["task"]
    error = html.escape(redact(str(context["exception"]))).replace("\n", "<br>")
    ending = "failed" if ti.state == "failed" else "failed and will be retried"
    parts = {
        "subject": f"{ti.dag_id}.{ti.task_id} {ending} in run {ti.run_id}",
        "html_content": f"<p>Try {ti.try_number} of {ti.max_tries + 1} {ending}:</p><p>{error}</p>"
        f'<p><a href="{html.escape(ti.log_url)}">Read the log</a></p>',
    }
    for part in parts:
        if path := conf.get("email", f"{part}_template", None):
            template = task.get_template_env().from_string(Path(path).read_text("utf-8-sig"))
            parts[part] = redact(str(template.render(context, exception_html=error, max_tries=ti.max_tries)))
    send_email(task.email, parts["subject"], parts["html_content"])
    log.info("Sent the report by e-mail.")
