"""Lists for the users in a Spark DataFrame: `python spark_lists.py`."""

from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import SparkSession

import mgcf_engine as mgcf

spark = SparkSession.builder.master("local[2]").getOrCreate()
model = spark.sparkContext.broadcast(mgcf.train("demo", final=True))


def lists(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from pa.table(model.value.recommend(batch["user"], k=5, fallback=True)).to_batches()


users = spark.range(1000).toDF("user").repartition(4)
users.mapInArrow(lists, "user long, rank long, item long, score float").orderBy("user", "rank").show(5)
