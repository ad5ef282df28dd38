/** The blob functions, and the rules that carry blobs through Spark's plans. */
package pennon.spark.blob;
