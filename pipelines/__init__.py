"""The Beam graphs, and how they are launched."""

from shardmill.pipelines.launch.quiet import quietly

with quietly():  # On import, Beam warns about the optional libraries that it lacks.
    import apache_beam  # noqa: F401
