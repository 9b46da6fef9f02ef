"""A Flink session cluster and Beam's job server, each part in a JVM of its own."""

import json
import re
import urllib.error
import urllib.request
import zipfile

from servers import Server, wait_for

REST_PORT, JOB_PORT = 8081, 8099
MASTER = f"localhost:{REST_PORT}"
TASK_MANAGERS = 2

JOB_MANAGER = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
JOB_SERVER = "org.apache.beam.runners.flink.FlinkJobServerDriver"
UPLOADED = r"beam-(?!vendor)|flink-(?!shaded|rpc-akka)"

# Flink's serializers reach into these, and its own scripts open them too.
OPENED = ("lang", "net", "io", "nio", "time", "util", "util.concurrent", "util.concurrent.atomic")
JAVA = [
    "java",
    *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),  # Short runs, on few cores.
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in OPENED),
]
SETTINGS = {
    "jobmanager.rpc.address": "localhost",
    "jobmanager.bind-host": "localhost",
    "rest.address": "localhost",
    "rest.bind-address": "localhost",
    "rest.port": REST_PORT,
    "rest.server.max-content-length": 2**30,  # The job server uploads all of its jars.
    "web.refresh-interval": 100,
    "taskmanager.host": "localhost",
    "taskmanager.bind-host": "localhost",
    "taskmanager.numberOfTaskSlots": 1,
    "classloader.resolve-order": "parent-first",  # Beam's classes load once for all jobs.
    "restart-strategy.type": "fixed-delay",
    "restart-strategy.fixed-delay.attempts": 5,  # One lost TaskManager can use up several.
    "restart-strategy.fixed-delay.delay": "3 s",  # Long enough to notice a lost TaskManager.
    "heartbeat.interval": "1 s",  # Two that can't be delivered mark a TaskManager as lost.
    # Flink's scripts would work these out from one total.
    "taskmanager.cpu.cores": 1,
    "taskmanager.memory.framework.heap.size": "128m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.task.heap.size": "768m",
    "taskmanager.memory.task.off-heap.size": "128m",
    "taskmanager.memory.managed.size": "256m",
    "taskmanager.memory.network.min": "512m",
    "taskmanager.memory.network.max": "512m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
}


class Cluster:
    def __init__(self, jars, folder):
        self.task_managers = {}
        self._jars = sorted(jars.glob("*.jar"))
        self._folder = folder
        self._servers = []
        self.job_server_jar = folder / "job-server.jar"

    def start(self):
        settings = SETTINGS | {"io.tmp.dirs": self._folder}
        (self._folder / "config.yaml").write_text(
            "".join(f"{name}: {value}\n" for name, value in settings.items())
        )
        _write_launcher(self.job_server_jar, JOB_SERVER, self._jars)
        job_manager = self._java("job-manager", JOB_MANAGER, "--configDir", self._folder)
        # It uploads its class path with every job, but not its boot path. The cluster has both.
        libraries = [jar for jar in self._jars if not re.match(UPLOADED, jar.name)]
        job_server = self._java(
            "job-server",
            JOB_SERVER,
            *("--flink-master", MASTER, "--job-port", JOB_PORT),
            *("--artifacts-dir", self._folder / "artifacts"),
            booted=libraries,
        )
        for _ in range(TASK_MANAGERS):
            self.add_task_manager()
        job_manager.wait_for_port(REST_PORT)
        job_server.wait_for_port(JOB_PORT)
        wait_for(self._is_complete, "the TaskManagers")

    def stop(self):
        for server in self._servers:
            server.kill()

    def add_task_manager(self):
        name = f"task-manager-{len(self._servers)}"
        self.task_managers[name] = self._java(
            name, TASK_MANAGER, "--configDir", self._folder, f"-Dtaskmanager.resource-id={name}"
        )

    def ask(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{MASTER}/{path}") as answer:
            return json.load(answer)

    def latest_job(self):
        jobs = self.ask("jobs/overview")["jobs"]
        return max(jobs, key=lambda job: job["start-time"], default=None)

    def has_restarted(self, job):
        return any(task["attempt"] for task in self._tasks(job))

    def running_tasks(self, job, name):
        """The TaskManagers that now run a task with `name` in its own."""
        return [t["taskmanager-id"] for t in self._tasks(job, name) if t["status"] == "RUNNING"]

    def _is_complete(self):
        try:
            return self.ask("overview")["taskmanagers"] == TASK_MANAGERS
        except urllib.error.HTTPError:  # The port opens before the JobManager is ready.
            return False

    def _tasks(self, job, name=""):
        for vertex in self.ask(f"jobs/{job['jid']}")["vertices"]:
            if name in vertex["name"]:
                yield from self.ask(f"jobs/{job['jid']}/vertices/{vertex['id']}")["subtasks"]

    def _java(self, name, main, *arguments, booted=()):
        class_path = ":".join(str(jar) for jar in self._jars if jar not in booted)
        boot_path = [f"-Xbootclasspath/a:{jar}" for jar in booted]
        command = [*JAVA, f"-Djava.io.tmpdir={self._folder}", *boot_path, "-cp", class_path, main]
        self._servers.append(Server([*command, *arguments], self._folder / f"{name}.log"))
        return self._servers[-1]


def _write_launcher(path, main, jars):
    """A jar for `java -jar`, as Beam starts a job server, that only points to the others."""
    headers = {
        "Manifest-Version": "1.0",
        "Main-Class": main,
        "Add-Opens": " ".join(f"java.base/java.{package}" for package in OPENED),
        "Class-Path": " ".join(jar.as_uri() for jar in jars),
    }
    lines = [f"{name}: {value}" for name, value in headers.items()]
    folded = ("\n ".join(line[at : at + 70] for at in range(0, len(line), 70)) for line in lines)
    with zipfile.ZipFile(path, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "\n".join(folded) + "\n")
