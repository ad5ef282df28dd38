"""The native library's answer to requests that are not among those of `Request.java`."""

import json

import pytest
from py4j.protocol import Py4JJavaError

SECRET = "hunter2"


@pytest.fixture(scope="module")
def run(spark):
    """Sends JSON to the private native method, as Java's types let no wrong request through."""
    spark.sql("SHOW TABLES IN lance.default").collect()  # Loads the library.
    jvm, gateway = spark._jvm, spark.sparkContext._gateway
    loader = jvm.Thread.currentThread().getContextClassLoader()
    methods = loader.loadClass("pennon.spark.bridge.Native").getDeclaredMethods()
    (method,) = [method for method in methods if method.getName() == "run"]
    method.setAccessible(True)

    def send(request):
        arguments = gateway.new_array(jvm.Object, 1)
        arguments[0] = request if isinstance(request, str) else json.dumps(request)
        return json.loads(method.invoke(None, arguments))

    return send


@pytest.fixture
def fields(tmp_path):
    """Those of a sound `DescribeTable`."""
    location = {"uri": str(tmp_path / "absent.lance"), "storage": {}, "externalPrefixes": []}
    return {"location": location, "at": {"Latest": {}}}


WRONG = {
    "unknown request": lambda it: {SECRET: it},
    "unknown field": lambda it: {"DescribeTable": {**it, SECRET: 1}},
    "unknown nested field": lambda it: {
        "DescribeTable": {**it, "location": {**it["location"], SECRET: 1}}
    },
    "unknown nested variant": lambda it: {"DescribeTable": {**it, "at": {SECRET: {}}}},
    "missing field": lambda it: {"DescribeTable": {"at": {"Tag": {"name": SECRET}}}},
    "wrong type": lambda it: {"DescribeTable": {**it, "at": {"Number": {"version": SECRET}}}},
    "two requests": lambda it: {"DescribeTable": it, SECRET: it},
    "not JSON": lambda it: SECRET,
}


@pytest.mark.parametrize("spoil", WRONG.values(), ids=WRONG)
def test_a_wrong_request_is_refused_and_not_shown(run, fields, spoil):
    assert run({"DescribeTable": fields}) is None
    with pytest.raises(Py4JJavaError) as raised:
        run(spoil(fields))
    error = raised.value.java_exception.getCause()
    assert error.getCondition() == "PENNON_INVALID"
    assert error.getMessage().rstrip("0123456789") == "a request is unknown or malformed at byte "
