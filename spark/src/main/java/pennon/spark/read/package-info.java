/** Scans and streams: their options, what is pushed down to them, and their tasks. */
package pennon.spark.read;
