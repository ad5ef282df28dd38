/** Tables as Spark finds, creates and alters them, by name or by path. */
package pennon.spark.catalog;
