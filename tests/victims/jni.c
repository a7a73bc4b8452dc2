/* The native method of Shop.java. With an argument it calls back into Java. */
#include "harness.h"

#include <jni.h>
#include <unistd.h>

OPAQUE long helper(long x) {
    return x + 10;
}

jlong Java_Shop_viaC(JNIEnv *jni, jclass shop, jlong x) {
    jmethodID back = (*jni)->GetStaticMethodID(jni, shop, "fromC", "(J)J");
    return helper(x ? (*jni)->CallStaticLongMethod(jni, shop, back, x) : getsid(0) == 12345);
}
