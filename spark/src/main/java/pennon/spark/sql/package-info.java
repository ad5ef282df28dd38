/** The statements that Spark's SQL lacks, and the rules that fit its own to Lance tables. */
package pennon.spark.sql;
