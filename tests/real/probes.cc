// Reads the name of a flaw, and says whether this process has it. Each is tried in a child, which
// has the parent's patches and may crash or hang.
#include <cJSON.h>
#include <tinyxml.h>

#include <iostream>
#include <string>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_sound(const std::string &flaw) {
    TiXmlDocument document;
    if (flaw == "xml-declaration") {
        document.Parse("<?xml ");
        return true;
    }
    if (flaw == "xml-loop") {
        document.Parse("\xef\xbb\xbf<a\xef ");
        return true;
    }
    cJSON *list = cJSON_Parse("[\"a\"]");
    if (flaw == "json-insert")
        return !cJSON_InsertItemInArray(list, 0, nullptr);
    if (flaw == "json-string")
        return !cJSON_SetValuestring(list->child, nullptr);
    return flaw == "json-number" && cJSON_Parse(("[" + std::string(100, '1') + "]").c_str());
}

int main() {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (std::string flaw; std::cin >> flaw;) {
        int status = 0;
        if (fork() == 0) {
            alarm(3);
            _exit(!is_sound(flaw));
        }
        wait(&status);
        std::cout << (status ? "flawed" : "sound") << std::endl;
    }
}
