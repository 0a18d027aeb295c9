"""Airflow 2's EmailOperator, which sends as `[email]` and `[smtp]` say."""

from collections.abc import Sequence
from typing import Any

from tidewheel.authoring.context import Context
from tidewheel.authoring.mail import send_email
from tidewheel.authoring.operator import BaseOperator


class EmailOperator(BaseOperator):
    template_fields: Sequence[str] = ("to", "subject", "html_content", "files", "cc", "bcc")
    template_ext: Sequence[str] = (".html",)

    def __init__(
        self,
        *,
        to: list[str] | str,
        subject: str,
        html_content: str,
        files: list[str] | None = None,
        cc: list[str] | str | None = None,
        bcc: list[str] | str | None = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to, self.cc, self.bcc = to, cc, bcc
        self.subject, self.html_content, self.files = subject, html_content, files
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset
        self.conn_id, self.custom_headers = conn_id, custom_headers

    def execute(self, context: Context) -> None:
        options = (*EmailOperator.template_fields, "mime_subtype", "mime_charset", "conn_id", "custom_headers")
        send_email(**{name: getattr(self, name) for name in options})
