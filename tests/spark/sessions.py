"""Small Spark sessions that listen only on loopback, and what their plans did."""

import os
import sys
from contextlib import contextmanager
from uuid import uuid4

import pyarrow as pa
from pyspark.sql import SparkSession

import pennon.spark

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xss4m"


def start(master, folder, **more):
    os.environ.update(LOOPBACK, PYSPARK_PYTHON=sys.executable)
    settings = {
        **pennon.spark.config(),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.log.level": "OFF",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
        "spark.sql.catalog.lance": "pennon.spark.PennonCatalog",
        "spark.sql.catalog.lance.impl": "dir",
        "spark.sql.catalog.lance.root": f"{folder}/tables",
        **more,
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def child():
    """The environment of a process with a Spark of its own, which imports what this one can."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}


def arrow(frame):
    """`toArrow`, which Spark 3.5 lacks."""
    return pa.Table.from_batches(frame._collect_as_arrow())


@contextmanager
def tasks_of(spark):
    """A list that ends up with the number of tasks in each stage that ran meanwhile."""
    context, group, counts = spark.sparkContext, str(uuid4()), []
    context.setLocalProperty("spark.jobGroup.id", group)
    yield counts
    context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    for job in tracker.getJobIdsForGroup(group):
        counts += [tracker.getStageInfo(it).numTasks for it in tracker.getJobInfo(job).stageIds]


def rows(frame):
    return [tuple(row) for row in frame.collect()]


def plan(frame):
    return frame._jdf.queryExecution().executedPlan().toString()


def metric(frame, step, name):
    """The sum of a metric over the steps of one kind, in a frame that has been collected."""

    def total(node):
        kind = node.getClass().getSimpleName()
        if kind == "AdaptiveSparkPlanExec":
            return total(node.executedPlan())
        if kind.endswith("QueryStageExec"):
            return total(node.plan())
        own = node.metrics().apply(name).value() if kind == step else 0
        children = node.children()
        return own + sum(total(children.apply(i)) for i in range(children.size()))

    return total(frame._jdf.queryExecution().executedPlan())


def bytes_read(frame):
    return sum(metric(frame, step, "bytesRead") for step in ["BatchScanExec", "FetchBlobsExec"])
