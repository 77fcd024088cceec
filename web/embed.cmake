# Joins the page's HTML, CSS and JavaScript into one template, and writes that as a C array to page_source.c in the
# working folder. The scripts share one global scope, so a file's top-level code can use only the files before it.
set(web ${CMAKE_CURRENT_LIST_DIR})
file(GLOB views ${web}/views/*.js)
foreach(path ${web}/format.js ${web}/dom.js ${web}/hints.js ${web}/charts.js ${web}/table.js ${web}/flame.js ${views}
    ${web}/main.js)
  file(READ ${path} text)
  string(APPEND script "${text}")
endforeach()
file(READ ${web}/page.css style)
file(READ ${web}/page.html page)
string(REPLACE "@STYLE@" "${style}" page "${page}")
string(REPLACE "@SCRIPT@" "${script}" page "${page}")
string(HEX "${page}" digits)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${digits}")
file(WRITE page_source.c "const char hs_html_template[] = {${bytes} 0};\n")
