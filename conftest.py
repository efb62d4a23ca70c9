from hypothesis import HealthCheck, settings

pytest_plugins = ["lab.testing.plugin", "pytester"]

EXAMPLES_AT_LEVEL = (15, 60, 200)


def pytest_configure(config):
    """Property tests are seeded, and run longer at higher levels."""
    settings.register_profile(
        "lab",
        max_examples=EXAMPLES_AT_LEVEL[config.getoption("level")],
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )
    settings.load_profile("lab")
