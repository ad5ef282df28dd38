/** The classes that users name: in settings, as a format, and in a catch. */
package pennon.spark;
