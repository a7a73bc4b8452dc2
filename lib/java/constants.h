/* Tags in a class file's constant pool. */
#pragma once

enum {
    HP_CONSTANT_TEXT = 1,
    HP_CONSTANT_CLASS = 7,
    HP_CONSTANT_FIELD = 9,
    HP_CONSTANT_METHOD = 10,
    HP_CONSTANT_INTERFACE_METHOD = 11,
    HP_CONSTANT_NAME_AND_TYPE = 12,
    HP_CONSTANT_METHOD_HANDLE = 15,
};
