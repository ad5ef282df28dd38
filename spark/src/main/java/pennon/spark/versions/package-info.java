/**
 * All that differs between the versions of Spark and of Scala, so that one jar serves them all. The
 * rest of the connector calls only what links in each, which a test checks.
 */
package pennon.spark.versions;
