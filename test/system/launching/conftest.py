def pytest_ignore_collect(collection_path, config):
    """The scenario runs once: under launch_pytest where that is loaded, and else without it."""
    loaded = config.pluginmanager.has_plugin("launch_pytest")
    return collection_path.name == ("test_launch.py" if loaded else "test_launch_pytest.py") or None
