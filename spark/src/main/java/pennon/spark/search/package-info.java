/** The table functions that search by vector and by text. */
package pennon.spark.search;
