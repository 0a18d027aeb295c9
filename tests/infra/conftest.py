import shutil

import pytest


@pytest.fixture(scope="session", autouse=True)
def _no_downloaded_python():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UV_PYTHON_DOWNLOADS", "never")
        patch.setenv("JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION", "1")
        yield


@pytest.fixture(scope="session")
def synth(tmp_path_factory):
    """Builds our app from a context, with cdk-nag attached: a finding that nothing accepts raises."""
    if not shutil.which("node"):
        pytest.skip("The CDK needs Node.js, which is not on the PATH.")
    from aws_cdk import App, Validations
    from cdk_nag import AwsSolutionsChecks

    from tidewheel.infra.app import add_stack

    def synthesise(**context):
        app = App(context=context, outdir=str(tmp_path_factory.mktemp("cdk")), analytics_reporting=False)
        Validations.of(app).add_plugins(AwsSolutionsChecks(app))
        stack = add_stack(app)
        return app.synth().get_stack_by_name(stack.stack_name)

    return synthesise
