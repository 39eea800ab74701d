# Case and accents do not count, and * stands for the rest of a compound word.

# In headers
person: >
  patient patienten patiente pat subject subj usub participant person personen member client customer user
  proband paciente paziente pacjent pacjenta pacient pacienta potilas hasta utente doente beteg pasien sujet sujeto
  пациент пациента пацієнт ασθενής 患者 病人 환자 مريض المريض מטופל
person in short: pt p
numbering: >
  id no nr num number nbr n nummer numero numer code codigo codice kod key ref identifier identifiant kennung uid
  номер код 番号 编号 編號 号 번호 رقم
person number: >
  mrn ssn nhs pid ipp nip nhc bsn cpr pesel cpf dni nir ahv kvnr svnr personnummer hetu tckn снилс
  versichertennummer *病历号* *身份证* *カルテ番号*
identifier: >
  id uuid guid email mail phone telephone tel telefon* telefono telefone fax passport iban
  accession *nummer телефон *电话* *電話* *전화*
numbered thing: record case account row serial visit encounter admission sample order fall
name: >
  *name names surname forename initials *naam nom prenom nombre nombres apellido* nome cognome sobrenome apelido imie
  nazwisko jmeno prijmeni *navn *namn *nimi nev adi soyad* isim nama имя фамилия отчество фио прізвище όνομα επώνυμο
  *姓名* *氏名* *名前* 姓 名 *이름* *성명* اسم الاسم שם नाम
  doctor physician clinician surgeon nurse attending *arzt medecin medico lekarz врач *医生* *医師*
named thing: >
  drug medication medicine test lab analyte diagnosis disease condition procedure treatment ward unit department
  specialty group class category organism site
place: >
  zip zipcode postcode postal plz postleitzahl npa postnr postnummer cep pocztowy psc address addr adres* street
  *strasse city town village county wohnort ort stadt ville commune direccion domicilio ciudad municipio indirizzo
  citta comune endereco cidade miasto woonplaats latitude longitude адрес город индекс *地址* *住所* *邮编*
  *郵便* *주소* *우편* العنوان
remark: >
  note notes comment* remark* freetext narrative *notiz* bemerkung* kommentar* anmerkung* remarque* nota notas
  observaciones observacoes comentario* opmerking* uwagi примечани* комментари* *备注* *備考* *메모* ملاحظات
measure: >
  weight *gewicht poids peso count cost* charge charges income salary price amount dose volume platelet* thrombo*
  wbc leuko* steps kcal calories load copies mg ml g ul pg ng
age: >
  age alter edad idade eta leeftijd wiek vek alder ika yas kor eletkor varsta usia umur tuoi возраст вік ηλικία *年龄*
  *年齢* *年齡* 나이 연령 العمر عمر גיל आयु उम्र birth birthyear yob dob geburt* naissance nacimiento nascita
  nascimento geboorte* urodzenia рождения *出生* *生年*
sex: >
  sex gender male female geschlecht sexe sexo sesso genero geslacht plec pohlavi kon kjonn sukupuoli cinsiyet kelamin
  пол стать φύλο *性别* *性別* *성별* الجنس جنس מין लिंग
delicate: >
  hiv vih aids sida hcv hbv hbsag std sti syphilis pregnan* schwanger* abortion psych* mental depress* suicid* schizo*
  alcohol* alkohol* abuse addict* substance opioid* genetic* brca race ethnic* religio* sexual* disabilit* вич
code: icd* dx diag* cie cim cid opcs ops cpt drg atc snomed loinc code codigo codice kod код
event: >
  death* dead died deceased *mortality hospdead event* status fustat pstat censor* cens cnsr evntdesc cnsdtdsc recur* relapse* progression survived
  os pfs dfs rfs efs tod verstorben ereignis deces fallecido obito
duration: >
  time days weeks months mo years yrs duration zeit tage monate jahre jours mois dias meses
follow-up: >
  followup follow fu fup surv survival os pfs dfs rfs efs event death censor* obs observation relapse recurrence
  progression lastcontact nachbeobachtungs uberlebens todes sterbe suivi survie seguimiento
entry: entry entered enter start begin beginn anfang debut inicio inizio eintritt trunc* left from von
exit: exit stop end ende fin austritt to bis
# What is never 0 in a living patient, and the words that may stand beside it without making it something else.
vital measure: >
  chol cholesterol cholesterin colesterol totchol hdl ldl triglyceride* glucose glukose glucosa glycemie hba bmi imc
  weight bodyweight birthweight gewicht poids peso height grosse taille talla bp sbp dbp sysbp diabp trestbps restingbp
  bloodpressure blutdruck pressure systolic diastolic pulse puls heartrate heart hr thalach maxhr temperature temp
  creatinine creatinin kreatinin creatinina creat crea hemoglobin haemoglobin hamoglobin hgb hb hematocrit haematocrit
  hct sodium natrium potassium kalium calcium albumin platelets platelet
beside a measure: >
  serum plasma blood body birth total tot fasting resting rest baseline admission mean avg max level value rate count
  arterial sys dia mg dl mmol umol l g kg cm mm hg mmhg bpm c 1 1c
# In the header or the classes of a survival outcome. Under a header of "either way", 1 is the event in some data sets
# and censoring in others.
censored: cnsr censored rightcensored zensiert censurado censurada censurato gecensureerd
either way: cens censor censoring censorship zensur* zensierung censure censura vital* survival surv free
spared: >
  alive living live lives survived survivor surviving lebend lebt vivant vivo levend ongoing lost ltfu withdrawn
  eventfree diseasefree
struck: >
  dead death* died die deceased expired event failed failure relapse* recur* progress* uncensored tot tod verstorben
  ereignis decede deces fallecido muerto morto obito overleden
negation: no not non without free kein nicht sans sin
quantity: los slos stay length days hours duration score cost* charges count weight age

# In cells
sexes: >
  m f w v h k d x u male female man woman men women mannlich weiblich maennlich mann frau divers homme femme masculin
  feminin hombre mujer varon masculino femenino feminino maschio femmina uomo donna vrouw kobieta mezczyzna kvinna
  kvinde mand erkek kadın м ж муж жен мужской женский 男 女 男性 女性 남 여 남성 여성 ذكر أنثى other unknown
finding: >
  1 yes y true t positive pos positiv abnormal present ill sick disease diseased malignant die died dead death
  deceased ja j oui si sim tak evet да 是 有 はい 阳性 陽性 예 نعم krank malade enfermo
no finding: >
  0 no n false f negative neg negativ normal absent none well healthy benign live alive survived control nein non nao
  nee nej nie hayır нет 否 无 無 いいえ 阴性 陰性 아니오 لا gesund sain sano
titles: dr dra dott prof mr mrs ms miss herr frau mme mlle sr sra srta dhr mevr
personal names: >
  aaron adam agnieszka ahmad ahmed aisha alan albert alejandro alessandro alex alexander alexandra ali alice amanda
  amelia amir amy ana andrea andreas andrew andrzej angela ann anna anne anthony antonio arjun ayse barbara ben
  benjamin bernd betty birgit bob brian bruno camille carl carla carlos carmen carol caroline catherine charles
  charlotte chiara chloe chris christine christopher claire clara claudia daniel dave david deborah diana diego dieter
  dmitri donald dorothy edward elena elif elizabeth ella emily emma emre eric erik erika eva eve fatima fatma felix
  fernando francesca francesco francisco francois frank franz gabriel george giovanni giulia giuseppe grace greta hannah
  hans harry hassan heidi heike helen helga henry hiroshi hugo ibrahim ines ingrid irina isabel isabella isabelle ivan
  jack jacob jacques james jan jane jason javier jean jennifer jessica joao johann johanna john jonas jorge jose joseph
  joshua juan julia julie jurgen karen karin karl katarzyna kate katharina kenji kevin klaus lars laura lea lena leon
  liam linda lisa louis louise luca lucas lucia lucy luis lukas manuel marco margaret maria marie mario mark marta
  martin mary matteo matthew mehmet mei mia michael michel michelle miguel mohamed mohammed monika muhammad mustafa
  nancy natalia nicolas nicole nina noah olga oliver olivia omar oscar otto pablo paolo patricia patrick paul paula
  pedro peter petra philippe pierre piotr priya rachel rahul raj rebecca richard robert roberto rosa ruth sabine samuel
  sandra sara sarah sergei simon sofia sophia sophie stefan stephen steven susan susanne sven thomas tim tom tomasz
  ursula uwe victor walter wei william wolfgang yuki yusuf zoe zeynep
  adams allen anderson andersson baker bakker bauer becker bernard bianchi brown campbell chen choi clark costa davies
  davis demir diaz doe dubois dupont durand esposito evans fernandez ferrari ferreira fischer garcia gomez gonzalez
  gupta hall hansen harris hernandez hoffmann huang ivanov jackson jansen jensen johansson johnson jones kaya khan kim
  koch kowalski kumar laurent lee lefebvre leroy lewis liu lopez martinez meier meyer miller moore moreau muller mueller
  murphy nguyen nielsen novak nowak oliveira okafor patel pereira perez petrov ramirez richter roberts robinson
  rodriguez romano rossi russo sanchez santos sato schmidt schneider schulz scott sharma silva singh smith suzuki
  takahashi tanaka taylor thompson torres tran wagner walker wang watanabe weber williams wilson wright yang yilmaz
  yılmaz zhang zhao
  александр алексей анна андреи дмитрий елена иван ирина мария михаил наталья ольга сергей татьяна иванов иванова
  петров петрова сидоров смирнов смирнова кузнецов попов соколов محمد أحمد علي فاطمة عمر مريم
  王 李 张 刘 陈 杨 赵 黄 周 吴 佐藤 鈴木 高橋 田中 伊藤 渡辺 山本 中村 小林 山田 김 이 박 최 정
